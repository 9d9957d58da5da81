// Scores stored products of rows and queries, and appends the pairs within the query's limit.
//
// A workgroup has 32 rows and 32 queries, and a thread four rows of one query, so that neighbouring
// threads read neighbouring products.

{% include "lib/common.wgsl" %}

struct Params {
    products: View,
    precedence: View,
    numbers: View,
    row_terms: View,
    query_terms: View,
    m: u32,
    n: u32,
    // From a query's column to that of its magnitudes' product.
    to_overlap: u32,
    most_rank: u32,
    most_copies: u32,
    gap: f32,
    capacity: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> products: array<f32>;
// Each row's rank by length, and its number of earlier copies.
@group(0) @binding(2) var<storage, read> precedence: array<vec2<u32>>;

{% include "lib/append_candidate.wgsl" %}

fn work(group: u32, thread: u32) {
    let across = ceil_div(p.m, 32u);
    let query = group % across * 32u + thread % 32u;
    if query >= p.m {
        return;
    }
    let limit = limits[query];
    let first = group / across * 32u;
    for (var row = first + thread / 32u; row < min(first + 32u, p.n); row += 8u) {
        let place = at(p.products, 0u, row, query);
        let terms = row_terms[p.row_terms.offset / 2u + row];
        let score = terms.x - 2.0 * products[place];
        if score <= limit {
            let own = precedence[p.precedence.offset / 2u + row];
            if own.y <= p.most_copies && (own.x <= p.most_rank || products[place + p.to_overlap] > 0.0) {
                append(query, numbers[p.numbers.offset + row], score, score + terms.y);
            }
        }
    }
}

{% include "lib/entry.wgsl" %}
