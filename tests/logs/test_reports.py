"""Five failures that people have reported, and the answer to each."""

from dataclasses import replace

from tests.logs.support import explain, host
from xlaprov.model.findings import Code, Severity
from xlaprov.model.host import Fact
from xlaprov.model.version import Version

WORKING_START = (
    "I tensorflow/compiler/jit/xla_gpu_device.cc:99] Not creating XLA devices, "
    "tf_xla_enable_xla_devices not set "
    "I tensorflow/stream_executor/cuda/cuda_gpu_executor.cc:941] successful NUMA node read from "
    "SysFS had negative value (-1), but there must be at least one NUMA node "
    "I tensorflow/core/common_runtime/gpu/gpu_device.cc:1866] Adding visible gpu devices: 0"
)
CPU_JIT_OFF = (
    "W tensorflow/compiler/jit/mark_for_compilation_pass.cc:1541] (One-time warning): Not using "
    "XLA:CPU for cluster because envvar TF_XLA_FLAGS=--tf_xla_cpu_global_jit was not set.\n"
)
STARTED = (
    "I tensorflow/compiler/xla/service/service.cc:180] XLA service 0x5d10 executing computations "
    "on platform CUDA. Devices:\n"
    "I tensorflow/compiler/xla/service/service.cc:187]   StreamExecutor device (0): GTX 1080\n"
)
FULL_AND_IDLE = """\
| NVIDIA-SMI 375.66                 Driver Version: 375.66                    |
|   0  GeForce GTX 1080    Off  | 0000:01:00.0      On |                  N/A |
| 27%   38C    P8    10W / 180W |   7747MiB /  8113MiB |      0%      Default |
|    0      4242    C   python                                        7745MiB |
"""


def toolkit_host(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(parents=True)
        (folder / name).touch()
    return replace(host(), ptxas=Fact(Version.parse("10.2"), str(folder / "bin/ptxas")))


def test_exla_on_the_cpu_after_one_run_on_the_gpu():
    cause = explain(
        "{:ok, %{'Host' => 12}}\n{:error, 'Could not find registered platform with name: "
        '"cuda". Available platform names are: Host\'}'
    ).causes[0]
    assert (cause.code, cause.severity) == (Code.CPU_BUILD_INSTALLED, Severity.ERROR)
    assert "xlaprov install --repair" in cause.fix
    assert "XLA_TARGET at the top of mix.exs" in cause.fix


def test_warnings_in_a_working_run_pasted_on_one_line_are_harmless():
    explanation = explain(WORKING_START)
    assert [each.code for each in explanation.causes] == [Code.HARMLESS_MESSAGE] * 2
    assert explanation.verdict.endswith("harmless, and the GPU is in use.")
    assert "TF_XLA_FLAGS=--tf_xla_auto_jit=2" in explanation.causes[0].fix


def test_the_way_to_switch_xla_on_names_a_data_directory_that_was_checked(tmp_path):
    whole = toolkit_host(tmp_path / "my cuda", "bin/ptxas", "nvvm/libdevice/libdevice.10.bc")
    fix = explain(WORKING_START, host=whole).causes[0].fix
    assert f"XLA_FLAGS=--xla_gpu_cuda_data_dir='{tmp_path}/my cuda'" in fix

    without_libdevice = toolkit_host(tmp_path / "partial", "bin/ptxas")
    assert "data_dir" not in explain(WORKING_START, host=without_libdevice).causes[0].fix


def test_a_flag_pasted_with_an_en_dash():
    log = (
        'Could not open file "\u2013tf_xla_cpu_global_jit" to read flags for environment variable '
        '"TF_XLA_FLAGS".'
    )
    for encoding in ("utf-8", "utf-16", "cp1252"):
        cause = explain(log.encode(encoding)).causes[0]
        assert cause.code is Code.BAD_FLAGS
        assert "typographic dash" in cause.message


def test_xla_compiled_in_and_still_off():
    shell = "bash: export: `=': not a valid identifier\n"
    jit, spaces = explain(shell + CPU_JIT_OFF).causes
    assert jit.code is Code.JIT_DISABLED
    assert "export TF_XLA_FLAGS='--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit'" in jit.fix
    assert "--xla_hlo_profile, which the line suggests, only profiles" in jit.message
    assert spaces.code is Code.BAD_FLAGS


def test_gpu_memory_full_and_the_gpu_idle():
    cause = explain(FULL_AND_IDLE).causes[0]
    assert cause.code is Code.GPU_IDLE
    assert "7747 of the GPU's 8113 MiB" in cause.message
    assert "the installation is fine" in cause.message
    assert "turn off soft placement" in cause.fix
    assert explain(FULL_AND_IDLE.replace("  0%   ", " 90%   ")).causes == ()


def test_nothing_moves_after_start_up():
    backtrace = (
        "#0  pthread_cond_wait ()\n#3  in tensorflow::DirectSession::WaitForNotification ()\n"
    )
    for log in (STARTED, STARTED + FULL_AND_IDLE + backtrace):
        explanation = explain(log)
        assert explanation.causes[0].code is Code.STALLED
        assert "start-up succeeded" in explanation.causes[0].message
        assert "xlaprov doctor --pid" in explanation.causes[0].fix
        assert explanation.verdict.startswith("The log does not show a cause")


def test_a_log_that_goes_on_after_start_up_is_not_stalled():
    causes = explain(STARTED + "step 1: loss 0.5\n" * 50).causes
    assert [each.code for each in causes] == [Code.HARMLESS_MESSAGE]
