    // Starts the loads of a tiled product's first round. Included inside a function.
    //
    // Needs: thread, batch, origin_a (first row), origin_b (first column), k_begin and k_end.
    // Gives: quad_a and quad_b, the thread's place in the tile, and its slice of the depth.
    let quad_a = thread / {{ tile.across }}u{{ " %% %du" % tile.down if tile.slices > 1 }};
    let quad_b = thread % {{ tile.across }}u;
{% if tile.slices > 1 %}
    let slice = thread / {{ tile.down * tile.across }}u;
{% endif %}
{% for x in operands %}
{% if x.source == "windows" %}
    let windows = windows_of(thread, batch, origin_a);
{% endif %}
{% for first in tile.slots(x.width) %}
{% if x.gathered %}
    var line_{{ first }} = look_up_line(thread + {{ first }}u, batch, origin_a, k_begin, k_end);
{% endif %}
    var fetched_{{ x.name }}{{ first }} = fetch_{{ x.name }}(thread + {{ first }}u, batch, origin_{{ x.name }}, k_begin, k_end{{ ", line_%d" % first if x.gathered }}{{ ", windows" if x.source == "windows" }});
{% if x.gathered and not x.along_depth %}
    line_{{ first }} = look_up_line(thread + {{ first }}u, batch, origin_a, k_begin + {{ tile.depth }}u, k_end);
{% endif %}
{% endfor %}
{% endfor %}
