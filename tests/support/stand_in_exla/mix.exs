# A stand-in for EXLA. It picks, unpacks and links an archive as EXLA 0.5 does with xla 0.4.4,
# and takes a ready-made NIF where EXLA would compile one.
defmodule Mix.Tasks.Compile.StandIn do
  use Mix.Task.Compiler

  def run(_arguments) do
    root = System.get_env("XLA_CACHE_DIR") || :filename.basedir(:user_cache, "xla")
    name = "xla_extension-x86_64-linux-gnu-#{System.get_env("XLA_TARGET", "cpu")}.tar.gz"
    archive = Path.join([root, "0.4.4/cache/download", name])
    cache = Path.join(__DIR__, "cache")
    snapshot = Path.join(cache, "xla_snapshot.txt")

    if File.read(snapshot) != {:ok, archive} do
      File.rm_rf!(Path.join(cache, "xla_extension"))
      :ok = :erl_tar.extract(archive, [:compressed, cwd: cache])
      File.write!(snapshot, archive)
    end

    File.cp!(Path.join(__DIR__, "libexla.so"), Path.join(cache, "libexla.so"))
    priv = Path.join(Mix.Project.app_path(), "priv")
    File.rm_rf!(priv)
    File.mkdir_p!(priv)
    File.ln_s!(Path.join(cache, "libexla.so"), Path.join(priv, "libexla.so"))
    File.ln_s!(Path.join(cache, "xla_extension/lib"), Path.join(priv, "lib"))
    {:ok, []}
  end
end

defmodule StandIn.MixProject do
  use Mix.Project

  def project, do: [app: :exla, version: "0.5.3", compilers: [:stand_in | Mix.compilers()]]
end
