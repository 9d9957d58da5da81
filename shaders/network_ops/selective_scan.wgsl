// Mamba's recurrence: h = exp(dt A) h + dt B x, and y = C . h.
//
// A thread takes one channel over one chunk of time, with sixteen states in registers at a time.
// With several chunks, SUMMARISE finds what each does to a state, CARRY runs over those summaries
// with a thread for each channel, and EMIT starts each chunk from its true state.

{% include "lib/common.wgsl" %}

const SUMMARISE = 0u;
const CARRY = 1u;
const EMIT = 2u;
const STATE = 0u;
const RATE = 1u;

struct Params {
{% for name in ("x", "dt", "A", "B", "C", "out") %}
    {{ name }}: View,
{% endfor %}
    phase: u32,
    size: u32,
    length: u32,
    channels: u32,
    states: u32,
    chunk: u32,
    chunks: u32,
    // Zero if there is one chunk, which starts from zero and whose last state nobody wants.
    has_summaries: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
{% for name in ("x", "dt", "A", "B", "C") %}
@group(0) @binding({{ loop.index }}) var<storage, read> {{ name }}: array<f32>;
{% endfor %}
@group(0) @binding(6) var<storage, read_write> out: array<f32>;
// (batch, chunks + 1, STATE or RATE, padded states, channel). Slot 0 has the first state. Slot i + 1
// first says that chunk i turns h into exp(rate) h + state, and then has the state after that chunk.
@group(0) @binding(7) var<storage, read_write> summaries: array<f32>;

{% for name in "ABC" %}
// Four states from `first` on, and zeros past the last.
fn four_of_{{ name }}(batch: u32, row: u32, first: u32) -> vec4<f32> {
    let states = first + vec4(0u, 1u, 2u, 3u);
    let i = at(p.{{ name }}, batch, row, 0u) + min(states, vec4(p.states - 1u)) * p.{{ name }}.col;
    return select(vec4(0.0), vec4({{ name }}[i.x], {{ name }}[i.y], {{ name }}[i.z], {{ name }}[i.w]), states < vec4(p.states));
}

{% endfor %}
fn decay(rate: vec4<f32>) -> vec4<f32> {
    return select(exp(max(rate, vec4(-110.0))), rate, is_nan4(rate));
}

// Where four states from `first` on lie.
fn summary_at(batch: u32, slot: u32, field: u32, first: u32, channel: u32) -> vec4<u32> {
    let plane = (batch * (p.chunks + 1u) + slot) * 2u + field;
    return (plane * ceil_div(p.states, 16u) * 16u + first + vec4(0u, 1u, 2u, 3u)) * p.channels + channel;
}

fn load(i: vec4<u32>) -> vec4<f32> {
    return vec4(summaries[i.x], summaries[i.y], summaries[i.z], summaries[i.w]);
}

fn store(i: vec4<u32>, values: vec4<f32>) {
{% for lane in "xyzw" %}
    summaries[i.{{ lane }}] = values.{{ lane }};
{% endfor %}
}

fn carry(batch: u32, first: u32, channel: u32) {
    var state = load(summary_at(batch, 0u, STATE, first, channel));
    for (var slot = 1u; slot < p.chunks; slot++) {
        let place = summary_at(batch, slot, STATE, first, channel);
        let kept = decay(load(summary_at(batch, slot, RATE, first, channel))) * state;
        // A whole chunk's growth can overflow where no single step's does.
        state = select(kept, vec4(0.0), state == vec4(0.0)) + load(place);
        store(place, state);
    }
}

fn run(batch: u32, part: u32, channel: u32, first: u32) {
{% for q in range(4) %}
    let rates{{ q }} = four_of_A(0u, channel, first + {{ 4 * q }}u);
    var state{{ q }} = vec4(0.0);
    if p.phase == EMIT && p.has_summaries == 1u {
        state{{ q }} = load(summary_at(batch, part, STATE, first + {{ 4 * q }}u, channel));
    }
{% endfor %}
    var elapsed = 0.0;
    for (var t = part * p.chunk; t < min(p.length, (part + 1u) * p.chunk); t++) {
        let step = dt[at(p.dt, batch, t, channel)];
        let input = step * x[at(p.x, batch, t, channel)];
        elapsed += step;
{% for q in range(4) %}
        // The select keeps an infinite input out of the states that do not exist.
        state{{ q }} = select(
            vec4(0.0),
            decay(step * rates{{ q }}) * state{{ q }} + input * four_of_B(batch, t, first + {{ 4 * q }}u),
            first + {{ 4 * q }}u + vec4(0u, 1u, 2u, 3u) < vec4(p.states),
        );
{% endfor %}
        if p.phase == EMIT {
            var y = 0.0;
            if first > 0u {
                y = out[at(p.out, batch, t, channel)];
            }
{% for q in range(4) %}
            y += dot(state{{ q }}, four_of_C(batch, t, first + {{ 4 * q }}u));
{% endfor %}
            out[at(p.out, batch, t, channel)] = y;
        }
    }
    if p.has_summaries == 1u && (p.phase == SUMMARISE || part + 1u == p.chunks) {
{% for q in range(4) %}
        store(summary_at(batch, part + 1u, STATE, first + {{ 4 * q }}u, channel), state{{ q }});
        store(summary_at(batch, part + 1u, RATE, first + {{ 4 * q }}u, channel), elapsed * rates{{ q }});
{% endfor %}
    }
}

fn work(group: u32, thread: u32) {
    let number = (p.first_group + group) * 256u + thread;
    let channel = number % p.channels;
    let rest = number / p.channels;
    if number >= p.size {
        return;
    }
    if p.phase == CARRY {
        let quads = ceil_div(p.states, 16u) * 4u;
        carry(rest / quads, rest % quads * 4u, channel);
        return;
    }
    for (var first = 0u; first < p.states; first += 16u) {
        run(rest / p.chunks, rest % p.chunks, channel, first);
    }
}

{% include "lib/entry.wgsl" %}
