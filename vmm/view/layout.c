#include "view/layout.h"

const RecordType mask_type = {
    sizeof(Mask),
    (const Field[]){FIELD(Mask, path, FIELD_STRING), FIELD(Mask, kind, FIELD_UINT), {0}},
};

const RecordType layer_type = {
    sizeof(Layer),
    (const Field[]){
        FIELD(Layer, source, FIELD_STRING),
        FIELD(Layer, device, FIELD_UINT64),
        FIELD(Layer, inode, FIELD_UINT64),
        FIELD(Layer, path, FIELD_STRING),
        FIELD(Layer, read_only, FIELD_UINT),
        FIELD(Layer, review_folder, FIELD_STRING),
        FIELD(Layer, needs_unique_inodes, FIELD_UINT),
        FIELD(Layer, masks, FIELD_RECORDS, &mask_type),
        {0},
    },
};

const RecordType layout_type = {
    sizeof(Layout),
    (const Field[]){
        FIELD(Layout, layers, FIELD_RECORDS, &layer_type),
        FIELD(Layout, trust_store, FIELD_STRING),
        FIELD(Layout, user, FIELD_STRING),
        FIELD(Layout, home, FIELD_STRING),
        FIELD(Layout, image, FIELD_STRING),
        FIELD(Layout, image_layer, FIELD_STRING),
        FIELD(Layout, git_name, FIELD_STRING),
        FIELD(Layout, git_email, FIELD_STRING),
        {0},
    },
};

const RecordType launch_type = {
    sizeof(Launch),
    (const Field[]){
        FIELD(Launch, argv, FIELD_STRINGS),
        FIELD(Launch, file_server, FIELD_UINT),
        FIELD(Launch, guarded, FIELD_UINT),
        FIELD(Launch, cgroup, FIELD_STRING),
        {0},
    },
};
