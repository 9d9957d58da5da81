    // The multiplying half of the tiled product, included inside a function.
    //
    // Needs: thread, batch, origin_a (first row), origin_b (first column), k_begin and k_end.
    // Gives: sum_I_R_J, the four columns from origin_b + 4 * (quad_b + J * tile.across) of the row
    // origin_a + 4 * (quad_a + I * tile.down) + R. They are named because arrays of them spill.
    let quad_a = thread / {{ tile.across }}u;
    let quad_b = thread % {{ tile.across }}u;
{% for i in range(tile.blocks) %}
{% for r in range(4) %}
{% for j in range(tile.blocks) %}
    var sum_{{ i }}_{{ r }}_{{ j }} = vec4(0.0);
{% endfor %}
{% endfor %}
{% endfor %}

    // Each round fetches the next tiles into registers, then multiplies the ones in workgroup
    // memory while those loads are under way. So the first round has nothing to multiply.
    for (var k0 = k_begin; k0 < k_end + {{ tile.depth }}u; k0 += {{ tile.depth }}u) {
{% for x in operands %}
{% for load in range(x.width * tile.depth // 4 // tile.threads) %}
        let next_{{ x.name }}{{ load }} = fetch_{{ x.name }}(thread + {{ load * tile.threads }}u, batch, origin_{{ x.name }}, k0, k_end);
{% endfor %}
{% endfor %}
        if k0 > k_begin {
{% for k in range(0, tile.depth, 4) %}
            {
{% for x in operands %}
{% for i in range(tile.blocks) %}
{% for r in range(4) %}
                let {{ x.name }}{{ i }}_{{ r }} = tile_{{ x.name }}[{{ k + r }}u * PITCH_{{ x.name }} + {{ i * x.width // 4 // tile.blocks }}u + quad_{{ x.name }}];
{% endfor %}
{% endfor %}
{% endfor %}
{% for d in range(4) %}
{% for j in range(tile.blocks) %}
{% if operands[1].along_depth %}
                let columns{{ j }}_{{ d }} = vec4(b{{ j }}_0[{{ d }}], b{{ j }}_1[{{ d }}], b{{ j }}_2[{{ d }}], b{{ j }}_3[{{ d }}]);
{% else %}
                let columns{{ j }}_{{ d }} = b{{ j }}_{{ d }};
{% endif %}
{% for i in range(tile.blocks) %}
{% for r in range(4) %}
{% if operands[0].along_depth %}
                sum_{{ i }}_{{ r }}_{{ j }} = combine(sum_{{ i }}_{{ r }}_{{ j }}, a{{ i }}_{{ r }}[{{ d }}], columns{{ j }}_{{ d }});
{% else %}
                sum_{{ i }}_{{ r }}_{{ j }} = combine(sum_{{ i }}_{{ r }}_{{ j }}, a{{ i }}_{{ d }}[{{ r }}], columns{{ j }}_{{ d }});
{% endif %}
{% endfor %}
{% endfor %}
{% endfor %}
{% endfor %}
            }
{% endfor %}
        }
        workgroupBarrier();
{% for x in operands %}
{% for load in range(x.width * tile.depth // 4 // tile.threads) %}
        stash_{{ x.name }}(thread + {{ load * tile.threads }}u, next_{{ x.name }}{{ load }});
{% endfor %}
{% endfor %}
        workgroupBarrier();
    }
