#include "picture.h"

#include <stdbool.h>

#include "exif.h"
#include "files.h"
#include <plan_support.h>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_NO_THREAD_LOCALS
#define STBI_FAILURE_USERMSG
#include <stb_image.h>

enum { MAX_MEGAPIXELS = 256, MAX_FILE_MIB = 256 };

/* EXIF's orientations 2 to 8 are the mirrorings and quarter turns that a camera leaves undone. */
static void turn_upright(Picture *picture, int orientation) {
    bool columns_reversed = orientation == 2 || orientation == 3 || orientation >= 7;
    bool rows_reversed =
        orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    if (columns_reversed) {
        picture->top_left += (picture->width - 1) * picture->step_across;
        picture->step_across = -picture->step_across;
    }
    if (rows_reversed) {
        picture->top_left += (picture->height - 1) * picture->step_down;
        picture->step_down = -picture->step_down;
    }
    if (orientation >= 5) {
        Picture stored = *picture;
        picture->width = stored.height;
        picture->height = stored.width;
        picture->step_across = stored.step_down;
        picture->step_down = stored.step_across;
    }
}

Picture picture_read(const char *path) {
    size_t size;
    unsigned char *bytes = read_whole_file(path, MAX_FILE_MIB, &size);
    Picture picture = {0};
    if (!stbi_info_from_memory(bytes, (int)size, &picture.width, &picture.height, NULL))
        fail("%s is not a JPEG or PNG image, or is damaged or too large", path);
    if ((double)picture.width * picture.height > MAX_MEGAPIXELS * 1e6)
        fail("%s is %dx%d, which is over %d megapixels", path, picture.width, picture.height,
             MAX_MEGAPIXELS);
    picture.memory = stbi_load_from_memory(bytes, (int)size, &picture.width, &picture.height,
                                           &picture.channels, 0);
    if (!picture.memory)
        fail("cannot decode %s: %s", path, stbi_failure_reason() ?: "it is damaged");
    picture.top_left = picture.memory;
    picture.step_across = picture.channels;
    picture.step_down = (ptrdiff_t)picture.width * picture.channels;
    turn_upright(&picture, exif_orientation(bytes, size));
    free(bytes);
    return picture;
}

void picture_free(Picture *picture) { stbi_image_free(picture->memory); }
