    // sum_I_R_J has the four columns from origin_b + 4 * (quad_b + J * tile.across) of the row
    // origin_a + 4 * (quad_a + I * tile.down) + R. They are named because arrays of them spill.
{% for i in range(tile.blocks) %}
{% for r in range(4) %}
{% for j in range(tile.blocks) %}
    var sum_{{ i }}_{{ r }}_{{ j }} = vec4(0.0);
{% endfor %}
{% endfor %}
{% endfor %}
