#include "view/layout.h"

const RecordType mask_type = {
    sizeof(Mask),
    (const Field[]){FIELD(Mask, path), FIELD(Mask, kind), {0}},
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
        {0},
    },
};

const RecordType layout_type = {
    sizeof(Layout),
    (const Field[]){
        RECORDS(Layout, layers, &layer_type),
        FIELD(Layout, trust_store),
        FIELD(Layout, user),
        FIELD(Layout, home),
        FIELD(Layout, image),
        FIELD(Layout, image_layer),
        FIELD(Layout, git_name),
        FIELD(Layout, git_email),
        {0},
    },
};

const RecordType launch_type = {
    sizeof(Launch),
    (const Field[]){
        FIELD(Launch, argv),
        FIELD(Launch, file_server),
        FIELD(Launch, guarded),
        FIELD(Launch, cgroup),
        {0},
    },
};
