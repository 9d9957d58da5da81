// Builds the CSR form of a transpose, from the entries' numbers sorted by column.
//
// Thread i finds where column i starts, whether run i lies within one column, and the row and the
// value of the i-th entry.

{% include "lib/common.wgsl" %}

struct Params {
    count: u32,
    rows: u32,
    columns: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> keys: array<u32>;
@group(0) @binding(2) var<storage, read> entries: array<u32>;
@group(0) @binding(3) var<storage, read> starts: array<u32>;
@group(0) @binding(4) var<storage, read> values: array<u32>;
@group(0) @binding(5) var<storage, read_write> new_starts: array<u32>;
@group(0) @binding(6) var<storage, read_write> new_indices: array<u32>;
@group(0) @binding(7) var<storage, read_write> new_values: array<u32>;
@group(0) @binding(8) var<storage, read_write> whole_runs: array<u32>;

{% for table in ("keys", "starts") %}
// How many of the first `length` {{ table }} are below `bound`.
fn {{ table }}_below(bound: u32, length: u32) -> u32 {
    var low = 0u;
    var high = length;
    while low < high {
        let middle = (low + high) >> 1u;
        let is_below = {{ table }}[middle] < bound;
        low = select(low, middle + 1u, is_below);
        high = select(middle, high, is_below);
    }
    return low;
}

{% endfor %}
fn work(group: u32, thread: u32) {
    let i = group * 256u + thread;
    if i <= p.columns {
        new_starts[i] = keys_below(i, p.count);
    }
    if i < (p.count >> 8u) {
        whole_runs[i] = u32(keys[i * 256u] == keys[i * 256u + 255u]);
    }
    if i < p.count {
        let entry = entries[i];
        new_indices[i] = starts_below(entry + 1u, p.rows) - 1u;
        new_values[i] = values[entry];
    }
}

{% include "lib/entry.wgsl" %}
