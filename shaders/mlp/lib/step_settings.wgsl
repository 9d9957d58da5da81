// The numbers that govern one model in one training step. _kernels/mlp/minibatch.py describes them.
struct StepSettings {
{% for name in step_settings %}
    {{ name }}: f32,
{% endfor %}
}
