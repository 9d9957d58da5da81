    // The tiled product over a long depth, included inside a function, for tiles of one block.
    //
    // Terms are added in three levels (64 to a run, 32 runs to a stretch), so that no sum takes more
    // than about 100 roundings.
    //
    // Needs: as tile_prefetch.wgsl. Gives: total_R, the four columns from `col` of row `row + R`.
{% include "lib/tile_prefetch.wgsl" %}
{% for r in range(4) %}
    var total_{{ r }} = vec4(0.0);
    var stretch_{{ r }} = vec4(0.0);
{% endfor %}
    for (var run = k_begin; run < k_end; run += 64u) {
        let run_end = min(k_end, run + 64u);
{% include "lib/tile_sums.wgsl" %}
        for (var k0 = run; k0 < run_end; k0 += {{ tile.depth }}u) {
            let next_a = origin_a;
            let next_b = origin_b;
            let next_k = k0 + {{ tile.depth }}u;
{% include "lib/tile_round.wgsl" %}
        }
        let closes_stretch = (run_end - k_begin) % 2048u == 0u || run_end == k_end;
{% for r in range(4) %}
        stretch_{{ r }} = merge(stretch_{{ r }}, sum_0_{{ r }}_0);
        if closes_stretch {
            total_{{ r }} = merge(total_{{ r }}, stretch_{{ r }});
            stretch_{{ r }} = vec4(0.0);
        }
{% endfor %}
    }
    let row = origin_a + 4u * quad_a;
    let col = origin_b + 4u * quad_b;
