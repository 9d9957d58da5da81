// Gives a slot in the cache to each row of a working set that has none.
//
// A workgroup keeps one class's columns of the cache, and a thread one place of every working set.
// If the new rows might not fit, the class starts afresh. Which slot a row gets depends on timing,
// and no result depends on that.

{% include "lib/common.wgsl" %}
{% include "lib/dual.wgsl" %}

struct Params {
    count: u32,
    rows: u32,
    capacity: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> problems: array<Problem>;
@group(0) @binding(2) var<storage, read> chosen: array<u32>;
@group(0) @binding(3) var<storage, read_write> slots: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read_write> owners: array<u32>;
// For each class, the first slot that is new and the first that is free.
@group(0) @binding(5) var<storage, read_write> fresh: array<vec2<u32>>;

var<workgroup> missing: atomic<u32>;
var<workgroup> taken: atomic<u32>;

fn wanted_row(number: u32, own_class: u32, thread: u32) -> u32 {
    let problem = problems[number];
    let variable = chosen[number * WORKING_SET + thread];
    let is_own = problem.first_class == own_class || problem.second_class == own_class;
    return select(NONE, column_of(problem, variable), is_own && variable != NONE);
}

fn work(group: u32, thread: u32) {
    let used = fresh[group].y;
    if thread == 0u {
        atomicStore(&missing, 0u);
        atomicStore(&taken, 0u);
    }
    workgroupBarrier();
    var misses = 0u;
    for (var number = 0u; number < p.count; number++) {
        let row = wanted_row(number, group, thread);
        if row != NONE {
            misses += u32(atomicLoad(&slots[group * p.rows + row]) == 0u);
        }
    }
    atomicAdd(&missing, misses);
    storageBarrier();
    workgroupBarrier();

    let is_full = p.capacity < p.rows && used + atomicLoad(&missing) > p.capacity;
    let first = select(used, 0u, is_full);
    for (var slot = first + thread; slot < used; slot += 256u) {
        atomicStore(&slots[group * p.rows + owners[group * p.capacity + slot]], 0u);
    }
    storageBarrier();

    for (var number = 0u; number < p.count; number++) {
        let row = wanted_row(number, group, thread);
        if row != NONE {
            if atomicOr(&slots[group * p.rows + row], CACHED) == 0u {
                let slot = first + atomicAdd(&taken, 1u);
                atomicOr(&slots[group * p.rows + row], slot);
                owners[group * p.capacity + slot] = row;
            }
        }
    }
    workgroupBarrier();
    if thread == 0u {
        fresh[group] = vec2(first, first + atomicLoad(&taken));
    }
}

{% include "lib/entry.wgsl" %}
