// Shares the outputs' elements out over workgroups of 256. A thread takes four on each of its turns.
//
// With `vectors`, the four are one vec4 of the outputs' buffers, and otherwise they lie 256 apart.
// Params needs the fields of lib/iterator_fields.wgsl.

struct Elements {
    // In C order. One that is not inside the outputs repeats one that is, so it is safe to load.
    numbers: vec4<u32>,
    inside: vec4<bool>,
}

fn elements_of(group: u32, thread: u32, turn: u32) -> Elements {
{% if vectors %}
    let vector = (group * {{ turns }}u + turn) * 256u + thread;
    var run = 0u;
    if p.runs > 1u {
        run = vector / p.per_run;
    }
    let wanted = 4u * (vector - run * p.per_run) + vec4(0u, 1u, 2u, 3u);
    let within = clamp(wanted, vec4(p.phase), vec4(p.phase + p.run - 1u));
    let numbers = min(run, p.runs - 1u) * p.run + within - p.phase;
    return Elements(numbers, (within == wanted) & vec4(run < p.runs));
{% else %}
    let wanted = (group * {{ turns }}u + turn) * 1024u + thread + vec4(0u, 256u, 512u, 768u);
    return Elements(min(wanted, vec4(p.size - 1u)), wanted < vec4(p.size));
{% endif %}
}

{% include "lib/store_four.wgsl" %}
