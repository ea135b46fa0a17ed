/* libhdf5's header, and one spelling for the calls that differ between 1.10 and 2.x. */
#ifndef H5FAST_VERSIONS_H
#define H5FAST_VERSIONS_H

#include <hdf5.h>

#include "base/base.h"

#if H5_VERSION_GE(1, 12, 0)

typedef H5L_info2_t h5fast_link_info;
#define H5FAST_ITERATE_LINKS H5Literate2
#define H5FAST_GET_LINK_INFO H5Lget_info2

static inline haddr_t h5fast_link_address(hid_t location, const h5fast_link_info *info) {
  haddr_t address;
  return H5VLnative_token_to_addr(location, info->u.token, &address) < 0 ? HADDR_UNDEF : address;
}

static inline haddr_t h5fast_id_address(hid_t id) {
  H5O_info2_t info;
  haddr_t address;
  if (H5Oget_info3(id, &info, H5O_INFO_BASIC) < 0) return HADDR_UNDEF;
  return H5VLnative_token_to_addr(id, info.token, &address) < 0 ? HADDR_UNDEF : address;
}

static inline hid_t h5fast_open_address(hid_t file, haddr_t address) {
  H5O_token_t token;
  if (H5VLnative_addr_to_token(file, address, &token) < 0) return H5I_INVALID_HID;
  return H5Oopen_by_token(file, token);
}

static inline int64_t h5fast_attribute_count(hid_t id) {
  H5O_info2_t info;
  return H5Oget_info3(id, &info, H5O_INFO_NUM_ATTRS) < 0 ? -1 : (int64_t)info.num_attrs;
}

/* Bit n is set if the object's header has a message of type n. */
static inline uint64_t h5fast_header_messages(hid_t id) {
  H5O_native_info_t info;
  return H5Oget_native_info(id, &info, H5O_NATIVE_INFO_HDR) < 0 ? 0 : info.hdr.mesg.present;
}

static inline uint64_t h5fast_header_messages_at(hid_t from, const char *path, hid_t access) {
  H5O_native_info_t info;
  herr_t result = H5Oget_native_info_by_name(from, path, &info, H5O_NATIVE_INFO_HDR, access);
  return result < 0 ? 0 : info.hdr.mesg.present;
}

#else

typedef H5L_info_t h5fast_link_info;
#define H5FAST_ITERATE_LINKS H5Literate
#define H5FAST_GET_LINK_INFO H5Lget_info

static inline haddr_t h5fast_link_address(hid_t location, const h5fast_link_info *info) {
  (void)location;
  return info->u.address;
}

static inline haddr_t h5fast_id_address(hid_t id) {
  H5O_info_t info;
  return H5Oget_info2(id, &info, H5O_INFO_BASIC) < 0 ? HADDR_UNDEF : info.addr;
}

static inline hid_t h5fast_open_address(hid_t file, haddr_t address) {
  return H5Oopen_by_addr(file, address);
}

static inline int64_t h5fast_attribute_count(hid_t id) {
  H5O_info_t info;
  return H5Oget_info2(id, &info, H5O_INFO_NUM_ATTRS) < 0 ? -1 : (int64_t)info.num_attrs;
}

static inline uint64_t h5fast_header_messages(hid_t id) {
  H5O_info_t info;
  return H5Oget_info2(id, &info, H5O_INFO_HDR) < 0 ? 0 : info.hdr.mesg.present;
}

static inline uint64_t h5fast_header_messages_at(hid_t from, const char *path, hid_t access) {
  H5O_info_t info;
  return H5Oget_info_by_name2(from, path, &info, H5O_INFO_HDR, access) < 0 ? 0
                                                                           : info.hdr.mesg.present;
}

#endif

static inline hid_t h5fast_decode_type(const void *encoded, size_t size) {
#if H5_VERSION_GE(2, 0, 0)
  return H5Tdecode2(encoded, size);
#else
  (void)size;
  return H5Tdecode(encoded);
#endif
}

static inline herr_t h5fast_read_stored_chunk(hid_t dataset, const hsize_t *origin, uint32_t *mask,
                                              void *buffer, size_t capacity) {
#if H5_VERSION_GE(2, 0, 0)
  return H5Dread_chunk2(dataset, H5P_DEFAULT, origin, mask, buffer, &capacity);
#else
  (void)capacity;
  return H5Dread_chunk(dataset, H5P_DEFAULT, origin, mask, buffer);
#endif
}

#endif
