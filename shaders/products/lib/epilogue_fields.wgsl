    out: View,
    column_sums: View,
{% if biased %}
    bias: View,
{% endif %}
    m: u32,
    n: u32,
    out_rows: u32,
    accumulate: u32,
