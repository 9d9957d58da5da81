            // Adds the products over four rows of the tiles, from row k on, to the thread's sums.
{% for x in operands %}
{% for i in range(tile.blocks) %}
{% for r in range(4) %}
            let {{ x.name }}{{ i }}_{{ r }} = tile_{{ x.name }}[k + {{ r }}u][{{ "slice * %du" % (x.width // 4 + 1) if tile.slices > 1 else "%du" % (i * x.width // 4 // tile.blocks) }} + quad_{{ x.name }}];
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
