// Each row's highest score's number, or -1 where rounding could have put another in front.
//
// `lanes` neighbouring threads share a row. One score stands for two classes, the first at zero.

{% include "lib/common.wgsl" %}

struct Params {
    scores: View,
    squares: View,
    out: View,
{% include "lib/lane_fields.wgsl" %}
    // A lead is safe above factor * sqrt(squares) + least.
    factor: f32,
    least: f32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> scores: array<f32>;
@group(0) @binding(2) var<storage, read> squares: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<i32>;

{% include "lib/lanes.wgsl" %}

struct Partial {
    best: f32,
    second: f32,
    label: u32,
}

fn merge(a: Partial, b: Partial) -> Partial {
    let second = max(min(a.best, b.best), max(a.second, b.second));
    return Partial(max(a.best, b.best), second, select(a.label, b.label, b.best > a.best));
}

{% include "lib/merge_lanes.wgsl" %}

fn work(group: u32, thread: u32) {
    let place = place_of(group, thread);
    let is_binary = p.length == 1u;
    var own = Partial(select(LOWEST, 0.0, is_binary), LOWEST, 0u);
    for (var col = place.lane; col < place.end; col += p.lanes) {
        own = merge(own, Partial(scores[at(p.scores, 0u, place.outer, col)], LOWEST, col + u32(is_binary)));
    }
    own = merge_lanes(own, place, thread);
    if place.live && place.lane == 0u {
        let square = squares[at(p.squares, 0u, 0u, place.outer)];
        // While the square is finite, no score has overflowed.
        let is_finite = bitcast<u32>(square) < INFINITY;
        let is_safe = is_finite && own.best - own.second > p.factor * sqrt(square) + p.least;
        out[at(p.out, 0u, 0u, place.outer)] = select(-1, i32(own.label), is_safe);
    }
}

{% include "lib/entry.wgsl" %}
