        // As tile_round.wgsl, where each feature is two adjacent numbers, which combine_pair folds
        // together. Both operands run along the depth, and a thread has one block.
{% include "lib/tile_advance.wgsl" %}
{% for k in range(0, tile.depth, 4) %}
        {
{% for r in range(4) %}
            let a_{{ r }} = tile_a[{{ k + r }}u][quad_a];
            let b_{{ r }} = tile_b[{{ k + r }}u][quad_b];
{% endfor %}
{% for d in "xyzw" %}
            let columns_{{ d }} = vec4(b_0.{{ d }}, b_1.{{ d }}, b_2.{{ d }}, b_3.{{ d }});
{% endfor %}
{% for r in range(4) %}
            sum_0_{{ r }}_0 = combine_pair(sum_0_{{ r }}_0, a_{{ r }}.xy, columns_x, columns_y);
            sum_0_{{ r }}_0 = combine_pair(sum_0_{{ r }}_0, a_{{ r }}.zw, columns_z, columns_w);
{% endfor %}
        }
{% endfor %}
        workgroupBarrier();
