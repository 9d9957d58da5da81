// out = CSR × dense, with every sum in a fixed order.
//
// A team of threads sums a range of entries: `column_lanes` of them side by side over the dense
// columns, times `entry_lanes` over the entries. No team gets a long range, whatever the rows are:
// RUNS sums each aligned run of 256 entries that lies within one row, and LONG_RUNS each 256 of
// those sums. ROWS then covers a row with the longest runs that fit, and single entries at its ends.

{% include "lib/common.wgsl" %}

const RUNS = 0u;
const LONG_RUNS = 1u;
const ROWS = 2u;

struct Params {
    dense: View,
    out: View,
    phase: u32,
    teams: u32,
    width: u32,
    // Logarithms to base 2.
    column_lanes: u32,
    entry_lanes: u32,
    // The row of `sums` at which those of the long runs begin.
    first_long: u32,
    accumulate: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<storage, read> indices: array<u32>;
@group(0) @binding(3) var<storage, read> values: array<f32>;
@group(0) @binding(4) var<storage, read> whole_runs: array<u32>;
@group(0) @binding(5) var<storage, read> dense: array<f32>;
@group(0) @binding(6) var<storage, read_write> sums: array<f32>;
@group(0) @binding(7) var<storage, read_write> out: array<f32>;

{% if four %}
alias Sum = vec4<f32>;
alias Columns = vec4<u32>;
{% else %}
alias Sum = f32;
alias Columns = u32;
{% endif %}

var<workgroup> shared_sums: array<Sum, 256>;

// A range without a stretch in its middle, for which longer runs stand in.
struct Ends {
    first: u32,
    head: u32,
    skipped: u32,
    count: u32,
}

// The runs of 256 that lie wholly within a range.
fn runs_within(range: vec2<u32>) -> vec2<u32> {
    let first = (range.x + 255u) >> 8u;
    return vec2(first, max(first, range.y >> 8u));
}

fn ends_of(range: vec2<u32>, runs: vec2<u32>) -> Ends {
    let skipped = (runs.y - runs.x) << 8u;
    return Ends(range.x, (runs.x << 8u) - range.x, skipped, range.y - range.x - skipped);
}

fn item(ends: Ends, i: u32) -> u32 {
    return ends.first + i + select(0u, ends.skipped, i >= ends.head);
}

fn add_entries(ends: Ends, lane: u32, columns: Columns) -> Sum {
    let offsets = p.dense.offset + columns * p.dense.col;
    var total = Sum();
    for (var i = lane; i < ends.count; i += 1u << p.entry_lanes) {
        let entry = item(ends, i);
        let place = offsets + indices[entry] * p.dense.row;
{% if four %}
        total += values[entry] * Sum(dense[place.x], dense[place.y], dense[place.z], dense[place.w]);
{% else %}
        total += values[entry] * dense[place];
{% endif %}
    }
    return total;
}

fn add_sums(ends: Ends, lane: u32, columns: Columns) -> Sum {
    var total = Sum();
    for (var i = lane; i < ends.count; i += 1u << p.entry_lanes) {
        let place = item(ends, i) * p.width + columns;
{% if four %}
        total += Sum(sums[place.x], sums[place.y], sums[place.z], sums[place.w]);
{% else %}
        total += sums[place];
{% endif %}
    }
    return total;
}

fn store(team: u32, column: u32, total: f32) {
    if column >= p.width {
        return;
    }
    if p.phase != ROWS {
        sums[(team + select(0u, p.first_long, p.phase == LONG_RUNS)) * p.width + column] = total;
    } else if p.accumulate == 1u {
        out[at(p.out, 0u, team, column)] += total;
    } else {
        out[at(p.out, 0u, team, column)] = total;
    }
}

fn work(group: u32, thread: u32) {
    let team_size = p.column_lanes + p.entry_lanes;
    let team = (group << (8u - team_size)) + (thread >> team_size);
    let lane = (thread >> p.column_lanes) & ((1u << p.entry_lanes) - 1u);
    let side_by_side = 1u << p.column_lanes;
{% if four %}
    let columns = (thread & (side_by_side - 1u)) + vec4(0u, 1u, 2u, 3u) * side_by_side;
{% else %}
    let columns = thread & (side_by_side - 1u);
{% endif %}
    let read = min(columns, Columns(p.width - 1u));

    var entries = vec2(0u);
    var runs = vec2(0u);
    var long_runs = vec2(0u);
    var entry_ends = Ends();
    var run_ends = Ends();
    var live = team < p.teams;
    if live {
        let own = vec2(team, team + 1u) << vec2(8u);
        if p.phase == RUNS {
            live = whole_runs[team] == 1u;
            entry_ends = ends_of(select(vec2(0u), own, live), vec2(0u));
        } else if p.phase == LONG_RUNS {
            // Those that straddle rows add up stale sums, and are never read.
            run_ends = ends_of(own, vec2(0u));
        } else {
            entries = vec2(starts[team], starts[team + 1u]);
            runs = runs_within(entries);
            long_runs = runs_within(runs);
            entry_ends = ends_of(entries, runs);
            run_ends = ends_of(runs, long_runs);
        }
    }
    var total = add_entries(entry_ends, lane, read);
    total += add_sums(run_ends, lane, read);
    total += add_sums(ends_of(long_runs + p.first_long, vec2(0u)), lane, read);

    for (var gap = (1u << team_size) >> 1u; gap >= side_by_side; gap >>= 1u) {
        shared_sums[thread] = total;
        workgroupBarrier();
        total += shared_sums[thread ^ gap];
        workgroupBarrier();
    }
    if live && lane == 0u {
{% if four %}
{% for c in "xyzw" %}
        store(team, columns.{{ c }}, total.{{ c }});
{% endfor %}
{% else %}
        store(team, columns, total);
{% endif %}
    }
}

{% include "lib/entry.wgsl" %}
