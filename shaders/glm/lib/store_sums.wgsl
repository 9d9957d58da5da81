    // Merges the lanes' sums, and has the first lane store() each output's.
{% for c in range(0, block, 4) %}
{% if block == 1 %}
    let total_0 = merge_lanes(sum_0, place, thread);
{% else %}
    workgroupBarrier();
    let total_{{ c }} = merge_lanes(Partial(sum_{{ c }}, sum_{{ c + 1 }}, sum_{{ c + 2 }}, sum_{{ c + 3 }}), place, thread);
{% endif %}
    if place.live && place.lane == 0u {
{% for i in range(1 if block == 1 else 4) %}
        store(place, first + {{ c + i }}u, total_{{ c }}{{ "" if block == 1 else "[%d]" % i }});
{% endfor %}
    }
{% endfor %}
