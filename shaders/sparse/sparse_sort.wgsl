// One pass of a stable radix sort of a matrix's entries by column, on a digit of up to 8 bits.
//
// A workgroup takes a tile of 4,096 entries. The first variant counts the tile's digits. Once the
// counts have been scanned, the second moves 256 entries a round: each sets its thread's bit in its
// digit's mask, and the bits below give its rank, whatever order the threads ran in.

{% include "lib/common.wgsl" %}

struct Params {
    count: u32,
    shift: u32,
    digits: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> keys: array<u32>;
{% if moves %}
@group(0) @binding(2) var<storage, read> entries: array<u32>;
@group(0) @binding(3) var<storage, read> offsets: array<u32>;
@group(0) @binding(4) var<storage, read_write> sorted_keys: array<u32>;
@group(0) @binding(5) var<storage, read_write> sorted_entries: array<u32>;

// Word w of a digit's mask is at 256 w + digit.
var<workgroup> masks: array<atomic<u32>, 2048>;
var<workgroup> next_place: array<atomic<u32>, 256>;

// Empties a digit's mask, and says how many bits it had.
fn take_mask(digit: u32) -> u32 {
    var found = 0u;
{% for word in range(8) %}
    found += countOneBits(atomicExchange(&masks[{{ 256 * word }}u + digit], 0u));
{% endfor %}
    return found;
}

fn work(group: u32, thread: u32) {
    _ = take_mask(thread);
    var place = offsets[min(thread, p.digits - 1u) * p.groups + group];
    let own_word = thread >> 5u;
    let own_bit = 1u << (thread & 31u);
    for (var turn = 0u; turn < 16u; turn++) {
        atomicStore(&next_place[thread], place);
        workgroupBarrier();
        let i = group * 4096u + turn * 256u + thread;
        let key = keys[min(i, p.count - 1u)];
        let digit = (key >> p.shift) & (p.digits - 1u);
        if i < p.count {
            atomicOr(&masks[own_word * 256u + digit], own_bit);
        }
        workgroupBarrier();
        var to = atomicLoad(&next_place[digit]);
        to += countOneBits(atomicLoad(&masks[own_word * 256u + digit]) & (own_bit - 1u));
{% for word in range(7) %}
        to += select(0u, countOneBits(atomicLoad(&masks[{{ 256 * word }}u + digit])), {{ word }}u < own_word);
{% endfor %}
        if i < p.count {
            sorted_keys[to] = key;
            sorted_entries[to] = select(entries[i], i, p.shift == 0u);
        }
        workgroupBarrier();
        place += take_mask(thread);
    }
}
{% else %}
@group(0) @binding(2) var<storage, read_write> counts: array<u32>;

var<workgroup> tally: array<atomic<u32>, 256>;

fn work(group: u32, thread: u32) {
    atomicStore(&tally[thread], 0u);
    workgroupBarrier();
    for (var i = group * 4096u + thread; i < min(p.count, (group + 1u) * 4096u); i += 256u) {
        atomicAdd(&tally[(keys[i] >> p.shift) & (p.digits - 1u)], 1u);
    }
    workgroupBarrier();
    if thread < p.digits {
        counts[thread * p.groups + group] = atomicLoad(&tally[thread]);
    }
}
{% endif %}

{% include "lib/entry.wgsl" %}
