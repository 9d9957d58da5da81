// Stores those of four values that are inside an output. With `vectors`, they are one vec4 of its
// buffer, which no other thread may touch: on Metal, a store to one component may write back the
// others. Without, the output is an array of scalars.

{% for name, type, in_bytes in outputs %}
fn store_{{ name }}(places: vec4<u32>, inside: vec4<bool>, values: vec4<{{ type }}>) {
{% if vectors %}
    if all(inside) {
{% if in_bytes %}
        atomicStore(&{{ name }}[places.x / 4u], word_of(values));
{% else %}
        {{ name }}[places.x / 4u] = values;
{% endif %}
        return;
    }
{% endif %}
{% for lane in "xyzw" %}
    if inside.{{ lane }} {
{% if in_bytes %}
        store_byte_{{ name }}({{ "places.x / 4u * 4u + %du" % loop.index0 if vectors else "places." ~ lane }}, values.{{ lane }});
{% elif vectors %}
        {{ name }}[places.x / 4u].{{ lane }} = values.{{ lane }};
{% else %}
        {{ name }}[places.{{ lane }}] = values.{{ lane }};
{% endif %}
    }
{% endfor %}
}
{% endfor %}
