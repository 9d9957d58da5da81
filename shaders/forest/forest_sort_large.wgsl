// One pass of a stable radix sort of the segments of large nodes, on a digit of up to 8 bits.
//
// A workgroup takes a tile of up to 2,048 keys of one segment. The first variant counts its digits.
// Counts lie by segment, digit and tile, so one scan of them all gives every destination. The second
// variant moves 256 keys a round: each sets its thread's bit in its digit's mask, and the bits below
// give its rank, whatever order the threads ran in.

{% include "lib/fixed_point.wgsl" %}
{% include "lib/forest.wgsl" %}

struct Params {
    node_count: u32,
    runs: u32,
    lines: u32,
    tiles: u32,
    shift: u32,
    digits: u32,
    blocks: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> nodes: array<Node>;
@group(0) @binding(2) var<storage, read> items: array<u32>;

struct Tile {
    line_start: u32,
    place: u32,
    size: u32,
    // Where the thread's digit has its count.
    cell: u32,
}

fn tile_of(group: u32, thread: u32) -> Tile {
    let line = group / p.tiles;
    let tile = group % p.tiles;
    var owner = 0u;
    for (var step = 1u << firstLeadingBit(p.node_count); step > 0u; step >>= 1u) {
        let probe = min(owner + step, p.node_count - 1u);
        owner = select(owner, probe, nodes[probe].first_tile <= tile);
    }
    let node = nodes[owner];
    let own = tile - node.first_tile;
    let runs = ceil_div(node.count, 8u);
    return Tile(
        8u * line * p.runs,
        8u * node.first_run + 2048u * own,
        min(2048u, 8u * runs - 2048u * own),
        (group - own) * p.digits + min(thread, p.digits - 1u) * ceil_div(runs, 256u) + own,
    );
}

{% if moves %}
@group(0) @binding(3) var<storage, read> sums: array<vec2<u32>>;
@group(0) @binding(4) var<storage, read_write> sorted: array<u32>;

{% include "lib/forest_prefix.wgsl" %}

// Word w of a digit's mask is at 256 w + digit.
var<workgroup> masks: array<atomic<u32>, 2048>;
var<workgroup> next_free: array<atomic<u32>, 256>;
var<workgroup> tile_size: atomic<u32>;

// Empties a digit's mask, and says how many bits it had.
fn take_mask(digit: u32) -> u32 {
    var found = 0u;
{% for word in range(8) %}
    found += countOneBits(atomicExchange(&masks[{{ 256 * word }}u + digit], 0u));
{% endfor %}
    return found;
}

fn move_keys(tile: Tile, size: u32, thread: u32) {
    _ = take_mask(thread);
    var free = prefix(tile.cell).x;
    let places = 8u * p.lines * p.runs;
    let own_word = thread >> 5u;
    let own_bit = 1u << (thread & 31u);
    for (var done = 0u; done < size; done += 256u) {
        atomicStore(&next_free[thread], free);
        let place = tile.place + min(done + thread, size - 1u);
        let key = items[tile.line_start + place];
        var origin = place;
        if p.shift > 0u {
            origin = items[places + tile.line_start + place];
        }
        let digit = (key >> p.shift) & (p.digits - 1u);
        workgroupBarrier();
        if done + thread < size {
            atomicOr(&masks[own_word * 256u + digit], own_bit);
        }
        workgroupBarrier();
        var to = atomicLoad(&next_free[digit]);
        to += countOneBits(atomicLoad(&masks[own_word * 256u + digit]) & (own_bit - 1u));
{% for word in range(7) %}
        to += select(0u, countOneBits(atomicLoad(&masks[{{ 256 * word }}u + digit])), {{ word }}u < own_word);
{% endfor %}
        if done + thread < size {
            sorted[to] = key;
            sorted[places + to] = origin;
        }
        workgroupBarrier();
        free += take_mask(thread);
    }
}

fn work(group: u32, thread: u32) {
    let tile = tile_of(group, thread);
    // All threads have the same size, but a compiler cannot tell, as `cell` differs among them.
    if thread == 0u {
        atomicStore(&tile_size, tile.size);
    }
    move_keys(tile, workgroupUniformLoad(&tile_size), thread);
}
{% else %}
@group(0) @binding(3) var<storage, read_write> sums: array<vec2<u32>>;

var<workgroup> tally: array<atomic<u32>, 256>;

fn work(group: u32, thread: u32) {
    let tile = tile_of(group, thread);
    atomicStore(&tally[thread], 0u);
    // Past the end, the last key stands in, so the eight loads are in flight together.
{% for i in range(8) %}
    let key{{ i }} = items[tile.line_start + tile.place + min(thread + {{ 256 * i }}u, tile.size - 1u)];
{% endfor %}
    workgroupBarrier();
{% for i in range(8) %}
    if thread + {{ 256 * i }}u < tile.size {
        atomicAdd(&tally[(key{{ i }} >> p.shift) & (p.digits - 1u)], 1u);
    }
{% endfor %}
    workgroupBarrier();
    if thread < p.digits {
        sums[tile.cell] = vec2(atomicLoad(&tally[thread]), 0u);
    }
}
{% endif %}

{% include "lib/entry.wgsl" %}
