        // A row adds its weight to its class's channel, or its weighted target to the only one.
{% for i in range(8) %}
        var label{{ i }} = target_at(places{{ i // 4 }}[{{ i % 4 }}], output);
{% endfor %}
        if p.regresses == 1u {
{% for i in range(8) %}
            term{{ i }} = fixed_term(label{{ i }}, shift_of(node.top_value, node.count));
            label{{ i }} = 0u;
{% endfor %}
        }
