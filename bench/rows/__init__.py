"""Every workload, in the order of the table."""

from . import (
    arrays,
    c_api,
    corpus,
    crops,
    epochs,
    items,
    layouts,
    models,
    objects,
    patched,
    python_threads,
    remote,
    rereading,
    serving,
    small_rows,
    start_up,
    transposes,
    virtual,
)

_MODULES = {
    "Shuffled epochs, against two workers": (epochs,),
    "Large arrays and audio": (arrays, crops, transposes, python_threads),
    "Models": (models, serving),
    "Random rows": (small_rows, rereading),
    "Everyday jobs": (objects, corpus),
    "Strings, records and rare filters": (items,),
    "Virtual datasets": (virtual,),
    "Programs that keep h5py": (patched,),
    "Remote files": (remote,),
    "Layouts": (layouts,),
    "From C": (c_api,),
    "Start-up": (start_up,),
}
#: The rows under each heading of the published tables and chart.
GROUPS = {
    heading: [row for module in modules for row in module.ROWS]
    for heading, modules in _MODULES.items()
}
ROWS = {row.name: row for rows in GROUPS.values() for row in rows}
