// A Vulkan driver that passes everything on to lavapipe, until a test makes it lose a device as a
// real driver does after a reset. `device.destroy()` takes another path through wgpu.
// test_device_loss.py builds it, with LAVAPIPE defined as the real driver's path.
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum { DEVICE_LOST = -4, MOST_DEVICES = 256 };
typedef int (*Call)(void *, void *, void *, void *, void *, void *);
typedef void *(*Lookup)(void *, const char *);

static char fatal_call[64];
static int calls_left = -1, is_quiet, is_in_submit;
static struct { void *key; int is_quiet; } lost[MOST_DEVICES];
int losses;

// Lose the device that makes the call of that name, or any call for "", after `spared` more of
// them. A quiet loss drops a submit's work, and shows only in later submits and blocking waits.
void lose_device(const char *call, int spared, int quiet) {
    strncpy(fatal_call, call, sizeof fatal_call - 1);
    calls_left = spared, is_quiet = quiet;
}

static int fails(const char *call, void *handle, void *third) {
    // A device shares the loader's dispatch table with its queues and command buffers.
    void *key = *(void **)handle;
    int is_submit = !strcmp(call, "vkQueueSubmit");
    // A later device may get the same table.
    if (!strcmp(call, "vkDestroyDevice")) {
        for (int i = 0; i < losses; i++)
            if (lost[i].key == key) lost[i].key = 0;
        return 0;
    }
    for (int i = 0; i < losses; i++)
        if (lost[i].key == key)
            return !lost[i].is_quiet || is_submit || !strcmp(call, "vkWaitSemaphores");
    // wgpu's submit ends by reading the counter. Only "vkQueueSubmit" strikes inside it.
    if (is_in_submit && !strcmp(call, "vkGetSemaphoreCounterValue")) return is_in_submit = 0;
    is_in_submit |= is_submit;
    if (calls_left < 0 || (*fatal_call && strcmp(call, fatal_call)) || calls_left--) return 0;
    is_in_submit = 0;
    lost[losses].key = key, lost[losses].is_quiet = is_quiet, losses++;
    if (is_quiet && is_submit) {
        struct { void *before[5]; uint32_t command_buffers; } *submit_info = third;
        submit_info->command_buffers = 0;
    }
    return !is_quiet;
}

#define EACH_CALL(X) \
    X(vkQueueSubmit) X(vkWaitSemaphores) X(vkGetSemaphoreCounterValue) X(vkGetFenceStatus) \
    X(vkCreateBuffer) X(vkAllocateMemory) X(vkMapMemory) X(vkCreateComputePipelines) \
    X(vkDestroyDevice)
#define WRAP(name) \
    static Call real_##name; \
    static int name(void *a, void *b, void *c, void *d, void *e, void *f) { \
        return fails(#name, a, c) ? DEVICE_LOST : real_##name(a, b, c, d, e, f); \
    }
EACH_CALL(WRAP)

static void *lavapipe(const char *name) { return dlsym(dlopen(LAVAPIPE, RTLD_NOW), name); }

static Lookup real_device_lookup;
static void *device_lookup(void *device, const char *name) {
    void *found = real_device_lookup(device, name);
#define SWAP(ours) \
    if (found && (!strcmp(name, #ours) || !strcmp(name, #ours "KHR"))) \
        return real_##ours = found, ours;
    EACH_CALL(SWAP)
    return strcmp(name, "vkGetDeviceProcAddr") ? found : device_lookup;
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *found = ((Lookup)lavapipe(__func__))(instance, name);
    if (!found || strcmp(name, "vkGetDeviceProcAddr")) return found;
    return real_device_lookup = found, device_lookup;
}

void *vk_icdGetPhysicalDeviceProcAddr(void *instance, const char *name) {
    return ((Lookup)lavapipe(__func__))(instance, name);
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    return ((int (*)(uint32_t *))lavapipe(__func__))(version);
}
