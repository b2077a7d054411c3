/*
 * The description of a view, as the keeper sends it to the view helper: which folders go where, and which
 * paths in them are covered by further mounts.
 */
#pragma once

#include "seccomp/filters.h"
#include "wire/protocol.h"

/*
 * In the helper's own mount namespace a tmpfs covers this folder. It exists on every host and is of no use in
 * a share, so the view needs no file on the host and leaves none.
 */
#define HELPER_BASE "/dev/pts"
#define HELPER_VIEW HELPER_BASE VIEW_PATH
/* For the sockets and the state of a VM. */
#define HELPER_VM HELPER_BASE "/vm"

/* An empty folder of mode 000, which covers what is hidden. */
#define HELPER_BLANK_FOLDER HELPER_BASE "/blank-folder"

#define SANDBOX_TRUST_STORE "/etc/ssl/host-bundle.pem"

/* Any other errno leaves open whether a path is there, and a command can cause one with chmod. */
static inline bool means_absent(int number)
{
    return number == ENOENT || number == ENOTDIR || number == ELOOP;
}

typedef enum : guint {
    MASK_NO_RENAME, /* a mount point cannot be renamed or removed; every folder above a mask is one */
    MASK_PROTECT,   /* read-only */
    MASK_HIDE,      /* covered by something empty */
    MASK_HOLD,      /* a folder under an overlay, whose writes never reach the host; or else read-only */
    MASK_BLOCK,     /* a socket or named pipe, covered by a file that nobody can open */
} MaskKind;

typedef struct {
    char *path; /* relative to the share */
    MaskKind kind;
    bool is_loose;      /* the folders above it can be renamed, and the mount then goes along */
    char *upper, *work; /* of MASK_HOLD */
    bool is_surveyed;   /* MASK_HOLD on a folder that is surveyed anyway, which need never be read-only */
    guint64 generation; /* MASK_HOLD is mounted again when this changes; the inode of MASK_BLOCK */
} Mask;
extern const RecordType mask_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mask, record_free)

/* A share as it is mounted. */
typedef struct {
    char *source;
    guint64 device, inode; /* that the source must have, unless both are 0 */
    char *path;            /* below the export */
    bool read_only;
    bool is_software; /* read-only, with no masks, and `path` is below VIEW_SYSTEM */
    char *review_folder;
    bool needs_unique_inodes; /* virtiofsd serves it, and knows a file by device and inode */
    GPtrArray *masks;
} Layer;
extern const RecordType layer_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Layer, record_free)

/* Opens the source if it is still what was granted, or returns -1. */
int layer_open_source(const Layer *layer, struct stat *status, GError **error);

/* A file that the keeper has written for the sandbox's /etc. */
typedef struct {
    char *name, *text;
    bool is_addition; /* to what an image has under that name */
} EtcFile;
extern const RecordType etc_file_type;

typedef struct {
    GPtrArray *layers; /* outer ones first */
    GPtrArray *etc_files;
    char *user, *home;
    char *shell;               /* NULL for /bin/sh */
    char *image, *image_layer; /* folders, both NULL for the host's userland */
    char *trust_store;         /* the host's bundle of CA certificates, shown as SANDBOX_TRUST_STORE */
    bool is_trial;             /* the doctor's, which writes no cache and needs little of /etc */
} Layout;
extern const RecordType layout_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Layout, record_free)

/* A program to run in the helper's namespaces. Its output and its INHERITED_FD come with the request. */
typedef struct {
    GPtrArray *argv;
    bool file_server; /* under file_server_filter */
    GuardLevel
        guard; /* whose filter it runs under. The listener goes to a socket that comes with the request */
    char *cgroup;
} Launch;
extern const RecordType launch_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Launch, record_free)
