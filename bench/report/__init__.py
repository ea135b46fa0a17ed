"""Turns saved runs into tables, a chart and documentation. Nothing here measures."""
