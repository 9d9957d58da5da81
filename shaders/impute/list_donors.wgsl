// Lists, for each gap, the rows that have its feature and may be among its k nearest.
//
// A workgroup serves one gap. Each thread finds the least score among every 256th four of rows, and
// these are dealt into p.bins bins. The k-th smallest of the bins' minima bounds the k-th smallest
// score, and gives the limit. The few threads that saw a score within it then look again. The order
// of a list varies, but its contents do not.

{% include "lib/common.wgsl" %}

struct Params {
    scores: View,
    present: View,
    gaps: View,
    slacks: View,
    lists: View,
    first_query: u32,
    n: u32,
    k: u32,
    bins: u32,
    capacity: u32,
    factor: f32,
    trusted: f32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> scores: array<vec4<f32>>;
// For each feature, a bit for each row that has it.
@group(0) @binding(2) var<storage, read> present: array<u32>;
// Each gap's query and feature.
@group(0) @binding(3) var<storage, read> gaps: array<vec2<u32>>;
@group(0) @binding(4) var<storage, read> slacks: array<f32>;
// For each gap, a count that may pass the capacity, and then the rows.
@group(0) @binding(5) var<storage, read_write> lists: array<u32>;

const NO_DONOR = 3.0e38;
const EVERY_DONOR = 1.0e38;

// Scores are not negative, so their bits have their order.
var<workgroup> minima: array<atomic<u32>, 256>;
var<workgroup> kth: atomic<u32>;
var<workgroup> count: atomic<u32>;

fn scores_of(gap: vec2<u32>, quad: u32) -> vec4<f32> {
    let bits = present[at(p.present, 0u, gap.y, quad / 8u)] >> (quad % 8u * 4u);
    let four = scores[at(p.scores, 0u, gap.x - p.first_query, 0u) / 4u + quad];
    return select(four, vec4(NO_DONOR), (vec4(bits) & vec4(1u, 2u, 4u, 8u)) == vec4(0u));
}

fn least_of(four: vec4<f32>) -> f32 {
    return min(min(four.x, four.y), min(four.z, four.w));
}

fn work(group: u32, thread: u32) {
    let gap = gaps[p.gaps.offset / 2u + group];
    let quads = ceil_div(p.n, 4u);
    var least = NO_DONOR;
    for (var quad = thread; quad < quads; quad += 256u) {
        least = min(least, least_of(scores_of(gap, quad)));
    }
    atomicStore(&minima[thread], bitcast<u32>(least));
    if thread == 0u {
        atomicStore(&kth, 0u);
        atomicStore(&count, 0u);
    }
    workgroupBarrier();
    if thread >= p.bins {
        atomicMin(&minima[thread % p.bins], bitcast<u32>(least));
    }
    workgroupBarrier();

    if thread < p.bins {
        let own = atomicLoad(&minima[thread]);
        var smaller = 0u;
        for (var other = 0u; other < p.bins; other++) {
            smaller += u32(atomicLoad(&minima[other]) < own);
        }
        if smaller < p.k {
            atomicMax(&kth, own);
        }
    }
    workgroupBarrier();

    let bound = min(bitcast<f32>(atomicLoad(&kth)), p.trusted) * p.factor + slacks[p.slacks.offset + group];
    let limit = select(EVERY_DONOR, bound, bound < p.trusted);
    let start = at(p.lists, 0u, group, 0u);
    if least <= limit {
        for (var quad = thread; quad < quads; quad += 256u) {
            let bits = select(vec4(0u), vec4(1u, 2u, 4u, 8u), scores_of(gap, quad) <= vec4(limit));
            for (var left = bits.x | bits.y | bits.z | bits.w; left != 0u; left &= left - 1u) {
                let place = atomicAdd(&count, 1u);
                if place < p.capacity {
                    lists[start + 1u + place] = 4u * quad + firstTrailingBit(left);
                }
            }
        }
    }
    workgroupBarrier();
    if thread == 0u {
        lists[start] = atomicLoad(&count);
    }
}

{% include "lib/entry.wgsl" %}
