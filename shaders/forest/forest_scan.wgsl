// Replaces 64-bit integers by the sums of those before them. Sums may wrap, as differences are exact.
//
// A workgroup takes a block of `span` entries, 1,024 at a time, and stores the block's total at
// `totals`. A second dispatch, of one workgroup, scans those totals.

{% include "lib/common.wgsl" %}
{% include "lib/fixed_point.wgsl" %}

struct Params {
    start: u32,
    end: u32,
    span: u32,
    totals: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read_write> sums: array<vec2<u32>>;

// Each step reads one half and writes the other, so it needs only one barrier.
var<workgroup> running: array<vec2<u32>, 512>;

fn work(group: u32, thread: u32) {
    var carry = vec2(0u);
    for (var done = 0u; done < p.span; done += 1024u) {
        let first = p.start + group * p.span + done + 4u * thread;
        var own = vec2(0u);
{% for i in range(4) %}
        let before{{ i }} = own;
        own = add64(own, select(vec2(0u), sums[min(first + {{ i }}u, p.end - 1u)], first + {{ i }}u < p.end));
{% endfor %}
        var total = own;
        workgroupBarrier();
        running[thread] = total;
        workgroupBarrier();
{% for step in range(8) %}
        total = add64(total, select(vec2(0u), running[{{ step % 2 * 256 }}u + ((thread - {{ 2 ** step }}u) & 255u)], thread >= {{ 2 ** step }}u));
        running[{{ (step + 1) % 2 * 256 }}u + thread] = total;
        workgroupBarrier();
{% endfor %}
        let base = add64(carry, add64(total, negate64(own)));
{% for i in range(4) %}
        if first + {{ i }}u < p.end {
            sums[first + {{ i }}u] = add64(base, before{{ i }});
        }
{% endfor %}
        carry = add64(carry, running[255]);
    }
    if thread == 0u {
        sums[p.totals + group] = carry;
    }
}

{% include "lib/entry.wgsl" %}
