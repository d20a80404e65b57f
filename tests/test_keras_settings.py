"""Keras, used as its manual allows: global settings, subclassed models and .keras files."""

import contextlib
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from keras import layers

import tfrl
from tests.support import differences, flat_state, run, slow, tiny, train
from tests.toys import Spaces
from tfrl.networks.building import convolves
from tfrl.networks.precision import hidden_products

IMAGE, VECTOR = spaces.Box(0, 255, (8, 9, 3), np.uint8), spaces.Box(-1, 1, (3,))
CHOICE, TORQUE = spaces.Discrete(2), spaces.Box(-1, 1, (1,))
ROWS = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
ODD = {"floatx": "float16", "dtype_policy": "float64", "image_data_format": "channels_first"}
WIDE = {"floatx": "float64", "dtype_policy": "mixed_bfloat16"}

pytestmark = pytest.mark.filterwarnings("ignore:`build", "ignore:The run ends by model_steps")


def global_settings():
    config = keras.config
    return dict(
        zip(
            ODD,
            (config.floatx(), config.dtype_policy().name, config.image_data_format()),
            strict=True,
        )
    )


@contextlib.contextmanager
def globally(settings):
    def apply(values):
        for name, value in values.items():
            getattr(keras.config, f"set_{name}")(value)

    before = global_settings()
    apply(settings)
    try:
        yield
        assert global_settings() == before | settings
    finally:
        apply(before)


def kept(factory):
    """A factory, and the list of what it has made."""
    made = []
    return lambda *given: made.append(factory(*given)) or made[-1], made


@pytest.mark.parametrize(
    ("kind", "observation", "action", "settings"),
    [
        (tfrl.DQN, IMAGE, CHOICE, ODD),
        slow(tfrl.Rainbow, IMAGE, CHOICE, ODD),
        slow(tfrl.SAC, VECTOR, TORQUE, WIDE),
        slow(tfrl.ImaginedDQN, IMAGE, CHOICE, ODD),
        slow(tfrl.ImaginedDQN, VECTOR, CHOICE, WIDE),
        slow(tfrl.MetaRainbow, VECTOR, CHOICE, ODD),
        slow(tfrl.PPO, IMAGE, TORQUE, ODD),
        slow(tfrl.TD3, IMAGE, TORQUE, WIDE),
    ],
)
def test_global_settings_change_no_saved_number(kind, observation, action, settings):
    def trained():
        env = Spaces(observation, action)
        train(agent := tiny(env, kind), env, 60)
        return flat_state(agent)

    usual = trained()
    with globally(settings):
        found = trained()
    for path in differences(found, usual):
        # The last bit of a VQ-VAE's sums depends on what the process has built before.
        assert path.startswith(("/world/", "/model_optimizer/", "/latest/")), path
        np.testing.assert_allclose(found[path], usual[path], rtol=1e-5, atol=1e-6)


def test_the_parts_that_a_user_builds_with_ignore_global_settings():
    settings = tiny().settings
    with globally(ODD):
        network, noisy = tfrl.observation_network((8, 9, 3), 2, settings), tfrl.NoisyDense(2)
        assert noisy(ROWS).dtype == network(np.zeros((1, 8, 9, 3))).dtype == tf.float32
    # 16 filters of 3x3 leave 6x7 pixels.
    assert [w.shape for w in network.weights[:3]] == [(3, 3, 3, 16), (16,), (6 * 7 * 16, 16)]


class Filters(layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight((3, 3, shape[-1], 2))

    def call(self, x):
        return keras.ops.conv(x, self.kernel)


def test_a_users_factories_get_the_defaults_and_are_told(tmp_path):
    def q_network(features, size):
        body = [Filters(), layers.MaxPooling2D(), layers.Flatten()]
        return keras.Sequential([keras.Input(features), *body, layers.Dense(size)])

    def optimizer():
        return keras.optimizers.SGD(keras.optimizers.schedules.ExponentialDecay(0.01, 7, 0.9))

    def trained():
        env = Spaces(IMAGE, CHOICE)
        train(agent := tiny(env, tfrl.DQN, q_network=q_network, optimizer=optimizer), env, 30)
        return agent

    usual = flat_state(trained())
    with globally(ODD):
        with pytest.warns(UserWarning) as told:
            agent = trained()
        assert tfrl.export(agent, tmp_path, "tflite")["files"]["policy.tflite"]["difference"] == 0
    assert differences(flat_state(agent), usual) == []
    for name, value in ODD.items():
        assert any(f"{name} is {value}, but tfrl builds" in str(x.message) for x in told)


def typed(hidden, last):
    def factory(features, size):
        first = tfrl.NoisyDense(4, dtype=hidden)
        return keras.Sequential([keras.Input(features), first, layers.Dense(size, dtype=last)])

    return factory


@pytest.mark.parametrize(
    ("hidden", "last", "cause"),
    [
        ("float32", "mixed_float16", "must return float32, not float16"),
        ("float64", "float32", "must have float32 weights, and .* is float64"),
    ],
)
def test_outputs_and_weights_of_another_type_are_refused(hidden, last, cause):
    with pytest.raises(tfrl.UsageError, match=f"The q_network {cause}"):
        tiny(Spaces(VECTOR, CHOICE), tfrl.DQN, q_network=typed(hidden, last))


def test_a_hidden_layer_with_a_mixed_policy_learns():
    env, (factory, made) = Spaces(VECTOR, CHOICE), kept(typed("mixed_bfloat16", "float32"))
    agent = tiny(env, tfrl.DQN, q_network=factory)
    before = made[0].get_weights()[0]
    train(agent, env, 30)
    assert (made[0].get_weights()[0] != before).any()


class Wired(keras.Model):
    """Its layers are declared last first."""

    def __init__(self, wiring, size=3, activation=None):
        super().__init__()
        self.c, self.b = layers.Dense(size, name="c"), layers.Dense(3, name="b")
        self.body = keras.Sequential([layers.Dense(3, activation, name="a")])
        self.norm, self.noisy, self.wiring = layers.LayerNormalization(), tfrl.NoisyDense(3), wiring

    def call(self, x):
        return self.wiring(self, self.body(x), x)


@pytest.mark.parametrize(
    ("wiring", "hidden"),
    [
        (lambda m, a, x: m.c(m.b(a)), "ab"),
        (lambda m, a, x: m.b(a) + m.c(a), "a"),
        (lambda m, a, x: a + m.c(m.b(a)), "b"),
        (lambda m, a, x: m.b(m.b(a)), "a"),
        (lambda m, a, x: m.norm(m.b(a)), "a"),
        (lambda m, a, x: m.noisy(m.b(a)), "ab"),
        (lambda m, a, x: m.b(a) @ tf.eye(3), "a"),
        (lambda m, a, x: tf.einsum("ni,nj->ni", m.b(a), m.c(a)), "a"),
        (lambda m, a, x: tf.reshape(m.c(a), tf.shape(a, tf.int64)), "a"),
    ],
)
def test_hidden_layers_are_found_by_what_is_computed(wiring, hidden):
    (network := Wired(wiring))(ROWS)
    assert "".join(x.layer.name for x in hidden_products(network, tf.constant(ROWS))) == hidden


def test_both_streams_of_a_dueling_network_end_in_float32():
    agent = tiny(Spaces(IMAGE, CHOICE), tfrl.DQN, dueling=True, hidden=(5, 7))
    found = hidden_products(agent.q_network, tf.zeros((1, 8, 9, 3)))
    assert [layer.kernel.shape[-1] for layer, _ in found] == [16, 5, 7, 7]


def test_a_bfloat16_result_can_be_added_to_the_features():
    seen, env = set(), Spaces(VECTOR, CHOICE)

    def factory(features, size):
        return Wired(lambda m, a, x: m.c(a + x), size, lambda x: seen.add(x.dtype) or x)

    train(agent := tiny(env, tfrl.DQN, q_network=factory, mixed_precision=True), env, 30)
    assert seen == {tf.float32, tf.bfloat16}
    seen.clear()
    agent.act(ROWS)
    assert seen <= {tf.float32}


class Converter(layers.Dense):
    pass


def in_a_branch():
    def convolved(x):
        return tf.nn.conv2d(x, tf.ones((1, 1, 4, 4)), 1, "SAME")

    return layers.Lambda(lambda x: tf.cond(x[0, 0, 0, 0] > 0, lambda: convolved(x), lambda: x))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (Filters, True),
        (lambda: layers.Conv2D(2, 3, groups=2), True),
        (lambda: layers.DepthwiseConv2D(3), True),
        (lambda: layers.Conv2DTranspose(2, 3), True),
        (in_a_branch, True),
        (lambda: Converter(2), False),
        (layers.MaxPooling2D, False),
    ],
)
def test_a_convolution_is_found_by_its_operation(make, expected):
    network, images = keras.Sequential([make()]), tf.zeros((2, 8, 8, 4))
    network(images)
    assert convolves(network, images) is expected


class Doubling(keras.Model):
    def call(self, x, training=True):
        return 2 * x if training else x


@pytest.mark.parametrize("nested", [False, True])
def test_training_is_off_unless_the_caller_turns_it_on(nested):
    class Own(Doubling):
        def __init__(self, features, size):
            super().__init__()
            self.last = layers.Dense(size)

        def call(self, x, training=True):
            return super().call(self.last(x), training)

    def stack(features, size):
        return keras.Sequential([keras.Input(features), layers.Dense(size), Doubling()])

    factory, made = kept(stack if nested else Own)
    tiny(Spaces(VECTOR, CHOICE), tfrl.DQN, q_network=factory)
    for network in made:
        plain = ROWS @ network.get_weights()[0]
        np.testing.assert_allclose(network(ROWS), plain, atol=1e-6)
        np.testing.assert_allclose(network(ROWS, training=True), 2 * plain, atol=1e-6)
        assert type(network) is (keras.Sequential if nested else Own)


def test_a_noisy_layer_keeps_its_settings_and_the_order_of_its_weights(tmp_path):
    network = keras.Sequential([keras.Input((4,)), tfrl.NoisyDense(2, "relu", sigma=0.5)])
    network.save(tmp_path / "noisy.keras")
    (layer,) = keras.saving.load_model(tmp_path / "noisy.keras").layers
    kernel, bias, kernel_scale, bias_scale = layer.get_weights()
    np.testing.assert_array_equal(kernel, network.get_weights()[0])
    np.testing.assert_allclose(layer(np.eye(4)), np.maximum(kernel + bias, 0), atol=1e-6)
    assert (layer.sigma, kernel_scale.tolist()) == (0.5, [[0.25] * 2] * 4)  # 0.5 / sqrt(4)
    assert bias_scale.tolist() == [0.25] * 2


@pytest.mark.parametrize(
    "imports",
    [
        "import tfrl; assert 'keras' not in sys.modules; import keras",
        slow("import keras, tfrl"),
        slow("import tfrl, tensorflow, keras"),
        slow("from tfrl import NoisyDense; import keras"),
    ],
)
def test_a_noisy_dueling_network_loads_in_another_process(imports, tmp_path):
    network = tiny(Spaces(VECTOR, CHOICE), tfrl.Rainbow).q_network
    network.save(tmp_path / "q.keras")
    load = "np.save('q.npy', keras.saving.load_model('q.keras')(np.eye(3)))"
    run([sys.executable, "-c", f"import sys, numpy as np; {imports}; {load}"], tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "q.npy"), network(np.eye(3)), atol=1e-6)
