        // Stashes what the last round fetched, and starts the loads of the tiles at (next_a, next_b,
        // next_k). They are carried round the loop, or compilers would sink them below the multiply.
{% for x in operands %}
{% for first in tile.slots(x.width) %}
        stash_{{ x.name }}(thread + {{ first }}u, unpack_{{ x.name }}(fetched_{{ x.name }}{{ first }}));
{% endfor %}
{% endfor %}
        workgroupBarrier();
{% for x in operands %}
{% for first in tile.slots(x.width) %}
        fetched_{{ x.name }}{{ first }} = fetch_{{ x.name }}(thread + {{ first }}u, batch, next_{{ x.name }}, next_k, k_end{{ ", line_%d" % first if x.gathered }}{{ ", windows" if x.source == "windows" }});
{% if x.gathered and not x.along_depth %}
        // A round further ahead, so that no load waits for its address.
        line_{{ first }} = look_up_line(thread + {{ first }}u, batch, next_a, next_k + {{ tile.depth }}u, k_end);
{% endif %}
{% endfor %}
{% endfor %}
