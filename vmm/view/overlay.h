/*
 * Mounts the overlay of a review share or of an image. overlayfs takes inode numbers to be unique within a
 * file system, and on btrfs they are so only within a subvolume; virtiofsd would then serve one file for
 * another.
 */
#pragma once

#include "base/base.h"

/* `changes` holds REVIEW_UPPER and REVIEW_WORK. Sets errno. */
[[nodiscard]] bool overlay_mount(int source, const char *changes, const char *point);
/* The same with each folder named. */
[[nodiscard]] bool overlay_mount_folders(int source, const char *upper, const char *work, const char *point);
/* Gives the relative path of a btrfs subvolume in the folder, or NULL if there is none. Sets errno. */
[[nodiscard]] bool overlay_find_subvolume(int source, char **subvolume);
/* Shows two folders as one. */
[[nodiscard]] bool overlay_mount_read_only(int top, int bottom, const char *point);
