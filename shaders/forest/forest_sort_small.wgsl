// Sorts the segments of small nodes, stably, by counting the keys that come before each one.
//
// A thread takes four keys, and reads their segment four at a time, in step with its neighbours.
// There are no barriers, so a workgroup serves 128 tiny nodes as well as four larger ones.

{% include "lib/forest.wgsl" %}

struct Params {
    runs: u32,
    lines: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> nodes: array<Node>;
@group(0) @binding(2) var<storage, read> owners: array<u32>;
@group(0) @binding(3) var<storage, read> items: array<vec4<u32>>;
@group(0) @binding(4) var<storage, read_write> sorted: array<u32>;

fn work(group: u32, thread: u32) {
    let quad = group * 256u + thread;
    let line = quad / (2u * p.runs);
    let place = 4u * (quad % (2u * p.runs));
    let owner = owners[place / 8u];
    if line >= p.lines || nodes[owner].is_mixed == 0u {
        return;
    }
    let first = 2u * (line * p.runs + nodes[owner].first_run);
    let end = first + 2u * ceil_div(nodes[owner].count, 8u);
    let own = items[quad];
    // An equal key comes first if it stood first.
    var to = vec4(
        0u,
        u32(own.x == own.y),
        u32(own.x == own.z) + u32(own.y == own.z),
        u32(own.x == own.w) + u32(own.y == own.w) + u32(own.z == own.w),
    ) + 4u * first;
    for (var other = first; other < end; other += 2u) {
{% for half in range(2) %}
        let keys{{ half }} = items[other + {{ half }}u];
        let limits{{ half }} = own + u32(other + {{ half }}u < quad);
{% for c in "xyzw" %}
        to += vec4<u32>(vec4(keys{{ half }}.{{ c }}) < limits{{ half }});
{% endfor %}
{% endfor %}
    }
{% for c in "xyzw" %}
    sorted[to.{{ c }}] = own.{{ c }};
    sorted[8u * p.lines * p.runs + to.{{ c }}] = place + {{ loop.index0 }}u;
{% endfor %}
}

{% include "lib/entry.wgsl" %}
