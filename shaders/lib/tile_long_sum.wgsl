    // The tiled product over a long depth, included inside a function, for tiles of one block.
    //
    // Terms are added in three levels (64 to a run, 32 runs to a stretch), so that no sum takes more
    // than about 100 roundings.
    //
    // Needs: as tile_multiply.wgsl, but with depth_begin and depth_end for k_begin and k_end.
    // Gives: total_R, the four columns from `col` of the row `row + R`.
{% for r in range(4) %}
    var total_{{ r }} = vec4(0.0);
    var stretch_{{ r }} = vec4(0.0);
{% endfor %}
    for (var k_begin = depth_begin; k_begin < depth_end; k_begin += 64u) {
        let k_end = min(depth_end, k_begin + 64u);
{% include "lib/tile_multiply.wgsl" %}
        let closes_stretch = (k_end - depth_begin) % 2048u == 0u || k_end == depth_end;
{% for r in range(4) %}
        stretch_{{ r }} = merge(stretch_{{ r }}, sum_0_{{ r }}_0);
        if closes_stretch {
            total_{{ r }} = merge(total_{{ r }}, stretch_{{ r }});
            stretch_{{ r }} = vec4(0.0);
        }
{% endfor %}
    }
    let row = origin_a + thread / {{ tile.across }}u * 4u;
    let col = origin_b + thread % {{ tile.across }}u * 4u;
