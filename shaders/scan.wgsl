// Running sums along lines.
//
// Each lane sums a run of neighbouring elements, the lanes scan their sums, and each goes over its
// run again. For a line of several spans, a first dispatch writes only the spans' totals; once those
// have been scanned in turn, a second starts each span from its carry.

{% include "lib/common.wgsl" %}

struct Params {
    source: View,
    carries: View,
    out: View,
    totals_only: u32,
    exclusive: u32,
{% include "lib/lane_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<{{ type }}>;
@group(0) @binding(2) var<storage, read> carries: array<{{ type }}>;
@group(0) @binding(3) var<storage, read_write> out: array<{{ type }}>;

{% include "lib/lanes.wgsl" %}

var<workgroup> running: array<{{ type }}, 256>;

fn work(group: u32, thread: u32) {
    let own = place_of(group, thread);
    let run = ceil_div(p.span, p.lanes);
    let begin = own.begin + own.lane * run;
    let end = min(own.end, begin + run);
    var total = {{ type }}(0);
    for (var i = begin; i < end; i++) {
        total += source[at(p.source, own.outer, i, own.inner)];
    }
    running[thread] = total;
    workgroupBarrier();
    for (var gap = 1u; gap < p.lanes; gap <<= 1u) {
        if own.lane >= gap {
            total += running[thread - gap * own.stride];
        }
        workgroupBarrier();
        running[thread] = total;
        workgroupBarrier();
    }
    if !own.live {
        return;
    }
    if p.totals_only == 1u {
        if own.lane == p.lanes - 1u {
            out[at(p.out, own.outer, own.part, own.inner)] = total;
        }
        return;
    }

    // Nothing is subtracted, so an infinity spoils only the sums that include it.
    var before = {{ type }}(0);
    if own.lane > 0u {
        before = running[thread - own.stride];
    }
    if own.part > 0u {
        before += carries[at(p.carries, own.outer, own.part, own.inner)];
    }
    var within = {{ type }}(0);
    for (var i = begin; i < end; i++) {
        let next = within + source[at(p.source, own.outer, i, own.inner)];
        out[at(p.out, own.outer, i, own.inner)] = before + select(next, within, p.exclusive == 1u);
        within = next;
    }
}

{% include "lib/entry.wgsl" %}
