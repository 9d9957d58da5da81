// Adds gradients, hessians and counts to `totals`, for each feature and bin.
//
// A workgroup takes `together` features of one stretch of the rows. It sums in workgroup memory, in
// 64-bit fixed point made of two 32-bit atomics and a carry, and then adds its bins to the totals
// in the same way. Neighbouring workgroups share their rows, so each row comes from memory once.
//
// The fewer rows there are, the shorter the stretches, so that every compute unit gets one. Where
// they would not even fill a workgroup, each thread adds one cell straight to the totals.

{% include "lib/common.wgsl" %}
{% include "lib/fixed_point.wgsl" %}
{% include "lib/histogram_request.wgsl" %}

struct Params {
    binned: View,
    derivatives: View,
    // This dispatch has `features` of `all_features`, beginning at `first_feature`.
    features: u32,
    first_feature: u32,
    all_features: u32,
    bins: u32,
    stretches: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> request: Request;
// Four features to a word.
@group(0) @binding(2) var<storage, read> binned: array<u32>;
@group(0) @binding(3) var<storage, read> derivatives: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read> rows: array<u32>;
// (histogram, feature, bin, 5): two words of gradient, two of hessian, and the count.
@group(0) @binding(5) var<storage, read_write> totals: array<atomic<u32>>;

const SHORTEST_STRETCH = {{ shortest_stretch }}u;
// Shorter ones spend more on handing over their bins than on filling them.
const THRIFTY_STRETCH = 2048u;
// More than the largest GPUs have compute units.
const ENOUGH_GROUPS = 192u;
// A bin's five words are an odd stride, which spreads the bins over the memory banks.
var<workgroup> local: array<atomic<u32>, {{ together * 256 * 5 }}>;

{% for memory in ("local", "totals") %}
fn add_to_{{ memory }}(place: u32, value: vec2<u32>) {
    let before = atomicAdd(&{{ memory }}[place], value.x);
    let high = value.y + u32(before + value.x < before);
    if high != 0u {
        atomicAdd(&{{ memory }}[place + 1u], high);
    }
}

{% endfor %}
fn local_sum(place: u32) -> vec2<u32> {
    return vec2(atomicLoad(&local[place]), atomicLoad(&local[place + 1u]));
}

fn row_at(which: u32, i: u32) -> u32 {
    let place = request.first[which] + i;
    if request.in_order == 0u {
        return rows[place];
    }
    return place;
}

fn place_in_totals(which: u32, feature: u32, bin: u32) -> u32 {
    return ((which * p.all_features + p.first_feature + feature) * p.bins + bin) * 5u;
}

fn add_cell(which: u32, row: u32, feature: u32) {
    let bin = (binned[at(p.binned, 0u, row, feature / 4u)] >> (feature % 4u * 8u)) & 0xffu;
    let pair = derivatives[p.derivatives.offset / 2u + row];
    if bin < p.bins {
        let place = place_in_totals(which, feature, bin);
        atomicAdd(&totals[place + 4u], 1u);
        add_to_totals(place, to_fixed(pair.x, request.gradient_shift));
{% if unit_hessians %}
        add_to_totals(place + 2u, shift_left64(1u, u32(request.hessian_shift)));
{% else %}
        add_to_totals(place + 2u, to_fixed(pair.y, request.hessian_shift));
{% endif %}
    }
}

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let group = group_number(id, grid);
    let sets = ceil_div(p.features, {{ together }}u);
    let feature = group % sets * {{ together }}u;
    let which = min(group / sets / p.stretches, 1u);
    let all = request.count[which];
    let spread = all / ceil_div(ENOUGH_GROUPS, sets);
    // Many rows would queue for the totals of a feature that has few values.
    let is_direct = spread < 256u && all <= THRIFTY_STRETCH;
    let wanted = select(clamp(spread, SHORTEST_STRETCH, THRIFTY_STRETCH), SHORTEST_STRETCH, is_direct);
    let length = max(wanted, ceil_div(all, p.stretches));
    let begin = group / sets % p.stretches * length;
    let end = min(begin + length, all);
    if group >= p.groups || begin >= end {
        return;
    }
    if is_direct {
        let own = feature + thread % {{ together }}u;
        for (var i = begin + thread / {{ together }}u; i < end && own < p.features; i += {{ 256 // together }}u) {
            add_cell(which, row_at(which, i), own);
        }
        return;
    }
    for (var place = thread; place < {{ together * 256 * 5 }}u; place += 256u) {
        atomicStore(&local[place], 0u);
    }
    workgroupBarrier();

    for (var i = begin + thread; i < end; i += 256u) {
        let row = row_at(which, i);
        let word = binned[at(p.binned, 0u, row, feature / 4u)] >> (feature % 4u * 8u);
        let pair = derivatives[p.derivatives.offset / 2u + row];
        let gradient = to_fixed(pair.x, request.gradient_shift);
{% if not unit_hessians %}
        let hessian = to_fixed(pair.y, request.hessian_shift);
{% endif %}
{% for lane in range(together) %}
        if feature + {{ lane }}u < p.features {
            let place = ({{ 256 * lane }}u + ((word >> {{ 8 * lane }}u) & 0xffu)) * 5u;
            add_to_local(place, gradient);
{% if not unit_hessians %}
            add_to_local(place + 2u, hessian);
{% endif %}
            atomicAdd(&local[place + 4u], 1u);
        }
{% endfor %}
    }
    workgroupBarrier();

    for (var lane = 0u; lane < {{ together }}u; lane++) {
        let own = (256u * lane + thread) * 5u;
        let count = atomicLoad(&local[own + 4u]);
        if count > 0u && thread < p.bins {
            let place = place_in_totals(which, feature + lane, thread);
            add_to_totals(place, local_sum(own));
{% if unit_hessians %}
            add_to_totals(place + 2u, shift_left64(count, u32(request.hessian_shift)));
{% else %}
            add_to_totals(place + 2u, local_sum(own + 2u));
{% endif %}
            atomicAdd(&totals[place + 4u], count);
        }
    }
}
