#include "view/layout.h"

const RecordType mask_type = {
    sizeof(Mask),
    (const Field[]){FIELD(Mask, path),
                    FIELD(Mask, kind),
                    FIELD(Mask, is_loose),
                    FIELD(Mask, upper),
                    FIELD(Mask, work),
                    FIELD(Mask, is_surveyed),
                    FIELD(Mask, generation),
                    {}},
};

const RecordType layer_type = {
    sizeof(Layer),
    (const Field[]){
        FIELD(Layer, source),
        FIELD(Layer, device),
        FIELD(Layer, inode),
        FIELD(Layer, path),
        FIELD(Layer, read_only),
        FIELD(Layer, is_software),
        FIELD(Layer, review_folder),
        FIELD(Layer, needs_unique_inodes),
        RECORDS(Layer, masks, &mask_type),
        {},
    },
};

const RecordType etc_file_type = {
    sizeof(EtcFile),
    (const Field[]){FIELD(EtcFile, name), FIELD(EtcFile, text), FIELD(EtcFile, is_addition), {}},
};

const RecordType layout_type = {
    sizeof(Layout),
    (const Field[]){
        RECORDS(Layout, layers, &layer_type),
        FIELD(Layout, trust_store),
        FIELD(Layout, user),
        FIELD(Layout, home),
        FIELD(Layout, shell),
        FIELD(Layout, is_trial),
        FIELD(Layout, image),
        FIELD(Layout, image_layer),
        RECORDS(Layout, etc_files, &etc_file_type),
        {},
    },
};

const RecordType launch_type = {
    sizeof(Launch),
    (const Field[]){
        FIELD(Launch, argv),
        FIELD(Launch, file_server),
        FIELD(Launch, guard),
        FIELD(Launch, cgroup),
        {},
    },
};

/* The path was resolved when it was granted. A link in it now was put there since, perhaps by a command. */
int layer_open_source(const Layer *layer, struct stat *status, GError **error)
{
    auto_fd source = open_no_links(AT_FDCWD, layer->source, O_PATH);
    if (source < 0 || fstat(source, status) < 0) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                    "cannot share %s: %s; restore it, or drop the share with 'berth umount'", layer->source,
                    errno == ELOOP ? "it has become a link" : strerrordesc_np(errno));
        return -1;
    }
    bool must_match = layer->device || layer->inode;
    if (must_match && (status->st_dev != layer->device || status->st_ino != layer->inode)) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_CONFLICT,
                    "%s was replaced while it was being granted; try again", layer->source);
        return -1;
    }
    return g_steal_fd(&source);
}
