// Running sums along lines.
//
// Each lane sums a run of neighbouring elements, four at a time, the lanes scan their sums, and each
// goes over its run again. For a line of several spans, a first dispatch writes only the spans'
// totals; once those have been scanned in turn, a second starts each span from its carry.

{% include "lib/common.wgsl" %}

struct Params {
    source: View,
    carries: View,
    out: View,
    totals_only: u32,
    exclusive: u32,
    reading: u32,
{% include "lib/lane_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<Four>;
@group(0) @binding(2) var<storage, read> carries: array<{{ type }}>;
@group(0) @binding(3) var<storage, read_write> out: array<{{ type }}>;

alias Four = vec4<{{ type }}>;
{% include "lib/lanes.wgsl" %}
{% include "lib/load_four.wgsl" %}

var<workgroup> running: array<{{ type }}, 256>;

// The elements from i on, with zeros from `end` on.
fn four_from(own: Place, i: u32, end: u32) -> Four {
    let place = at(p.source, own.outer, i, own.inner);
    let last = min(3u, end - 1u - i);
    var found = Four();
    if p.reading == ALIGNED {
        found = load_aligned(place, p.source.row, last);
    } else if p.reading == SHIFTED {
        found = load_shifted(place, p.source.row, last);
    } else {
        found = load_strided(place, p.source.row, last);
    }
    return select(Four(), found, COMPONENTS <= vec4(last));
}

fn work(group: u32, thread: u32) {
    let own = place_of(group, thread);
    let run = 4u * ceil_div(p.span, 4u * p.lanes);
    let begin = own.begin + own.lane * run;
    let end = min(own.end, begin + run);
    var total = {{ type }}(0);
    for (var i = begin; i < end; i += 4u) {
        let four = four_from(own, i, end);
        total = total + four.x + four.y + four.z + four.w;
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
    for (var i = begin; i < end; i += 4u) {
        let four = four_from(own, i, end);
{% for c in "xyzw" %}
        if i + {{ loop.index0 }}u < end {
            let next = within + four.{{ c }};
            out[at(p.out, own.outer, i + {{ loop.index0 }}u, own.inner)] = before + select(next, within, p.exclusive == 1u);
            within = next;
        }
{% endfor %}
    }
}

{% include "lib/entry.wgsl" %}
