// out[model, i] = row rows[model, i] of a CSR matrix that has no duplicate entries.
//
// One workgroup serves each row: it zeroes it, then writes the stored entries over that.

{% include "lib/common.wgsl" %}

struct Params {
    rows: View,
    out: View,
    count: u32,
    width: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> rows: array<u32>;
@group(0) @binding(2) var<storage, read> starts: array<u32>;
@group(0) @binding(3) var<storage, read> columns: array<u32>;
@group(0) @binding(4) var<storage, read> values: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>;

fn work(group: u32, thread: u32) {
    let start = at(p.out, group / p.count, group % p.count, 0u);
    for (var col = thread; col < p.width; col += 256u) {
        out[start + col] = 0.0;
    }
    storageBarrier();
    let row = rows[at(p.rows, 0u, group / p.count, group % p.count)];
    for (var entry = starts[row] + thread; entry < starts[row + 1u]; entry += 256u) {
        out[start + columns[entry]] = values[entry];
    }
}

{% include "lib/entry.wgsl" %}
