#!/usr/bin/env bash
# Installs what the tests, linters and benchmarks need, and only what is missing.
# System packages come from apt or Homebrew. The rest goes into one folder per user.
set -euo pipefail

tools=${WEIR_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/weir/tools}
PATH=$tools/bin:$PATH:/usr/sbin

group() {
  case $1 in
    test) echo redis node cosmos oidc ;;
    e2e) echo redis node cosmos oidc nginx haproxy traefik caddy promtool jq chromium firefox typescript openapi-typescript python3 aws-lambda-rie envoy-ratelimit cfn-lint bicep ;;
    lint) echo golangci-lint typescript ;;
    bench) echo redis redis-8.8 node cosmos wrk h2load envoy-ratelimit ;;
    *) echo "$1" ;;
  esac
}

usage() {
  echo "usage: $0 NAME..." >&2
  for name in test e2e lint bench; do echo "  $name: $(group $name)" >&2; done
  exit 2
}

# program prints the command whose presence shows that a component is installed.
program() {
  case $1 in
    redis) echo redis-server ;;
    redis-8.8) echo redis-server-8.8 ;;
    node) echo npm ;;
    cosmos) echo cosmosdb-server ;;
    oidc) echo oauth2-mock-server ;;
    typescript) echo tsc ;;
    firefox) echo firefox-esr ;;
    *) echo "$1" ;;
  esac
}

install() {
  case $1 in
    redis) from_system redis-server redis redis-server redis-server redis-cli ;;
    redis-8.8) # beside the system's, which stays the one on PATH
      from_conda redis-8.8 redis-server=8.8
      ln -sf "$tools/redis-8.8/bin/redis-server" "$tools/bin/redis-server-8.8" ;;
    node) from_system npm node nodejs node npm ;;
    nginx) from_system nginx-light nginx nginx nginx ;;
    haproxy) from_system haproxy haproxy haproxy haproxy ;;
    promtool) from_system prometheus prometheus prometheus promtool ;;
    python3) from_system python3 python python python3 ;;
    jq) from_system jq jq jq jq ;;
    wrk) from_system wrk wrk wrk wrk ;;
    h2load) from_system nghttp2-client nghttp2 nghttp2 h2load ;;
    chromium) install_chromium ;;
    firefox) install_firefox ;;
    golangci-lint | traefik | caddy) from_conda_or_brew "$1" ;;
    cosmos) from_npm @vercel/cosmosdb-server@1.0.1 cosmosdb-server ;;
    oidc) from_npm oauth2-mock-server@9.4.0 oauth2-mock-server ;;
    typescript) from_npm typescript@5 tsc ;;
    openapi-typescript) from_npm openapi-typescript@7.13.0 openapi-typescript openapi-fetch@0.17.0 typescript@5 @types/node@20 ;;
    aws-lambda-rie)
      GOBIN=$tools/bin go install \
        github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie@v0.0.0-20261030222936-bef5c4ba774d ;;
    envoy-ratelimit)
      GOBIN=$tools/envoy-ratelimit/bin go install github.com/envoyproxy/ratelimit/src/service_cmd@v1.4.1-0.20260122083618-3fb702589d36
      ln -sf "$tools/envoy-ratelimit/bin/service_cmd" "$tools/bin/envoy-ratelimit" ;;
    cfn-lint)
      from_conda cfn-lint cfn-lint
      # The package's own command does not start.
      wrap cfn-lint AWS_EC2_METADATA_DISABLED=true "$tools/cfn-lint/bin/python" -c \
        'import sys; from cfnlint.runner import main; sys.exit(main())' ;;
    bicep)
      from_conda bicep bicep=0.29.47 dotnet=8
      wrap dotnet "DOTNET_ROOT=$tools/bicep/lib/dotnet" DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_LTTNG=0 \
        DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 "$tools/bicep/lib/dotnet/dotnet"
      wrap bicep "$tools/bin/dotnet" exec "$tools/bicep/libexec/bicep/bicep.dll" ;;
  esac
}

has() { command -v "$1" >/dev/null; }
fail() { echo "$0: $*" >&2; exit 1; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# from_system APT BREW CONDA PROGRAM... uses the first package manager that it finds.
from_system() {
  if has apt-get; then from_apt "$1"
  elif has brew; then brew install "$2"
  else from_conda "$3" "$3" && link "$3" "${@:4}"
  fi
}

# Debian starts a server when it installs one, unless policy-rc.d forbids it.
from_apt() {
  as_root sh -ec '
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
      trap "rm -f $policy" EXIT; trap "exit 1" INT TERM
      printf "#!/bin/sh\nexit 101\n" >$policy; chmod +x $policy
    fi
    get() { DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=600 --no-install-recommends "$@" >/dev/null; }
    get install "$1" 2>/dev/null || { get update; get install "$1"; }
    systemctl disable "${1%-light}" >/dev/null 2>&1 || true
  ' sh "$1"
}

# from_conda FOLDER PACKAGE...
from_conda() {
  has micromamba || fail "$component comes from conda-forge: install micromamba, or put $(program "$component") on PATH"
  rm -rf "${tools:?}/$1"
  micromamba create -q -y -p "$tools/$1" --override-channels -c conda-forge "${@:2}" >/dev/null
}

from_conda_or_brew() {
  if has brew && ! has micromamba; then brew install "$1"; else from_conda "$1" "$1"; link "$1" "$1"; fi
}

# from_npm PACKAGE PROGRAM [PACKAGE]...
from_npm() {
  has npm || fail "$component needs Node.js: run $0 node"
  npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$tools/$component" "$1" "${@:3}"
  ln -sf "$tools/$component/node_modules/.bin/$2" "$tools/bin/$2"
}

install_chromium() {
  if has apt-get; then from_apt chromium
  elif has brew; then brew install --cask chromium
  else fail "install Chromium and put it on PATH as chromium"
  fi
}

install_firefox() {
  if has apt-get; then from_apt firefox-esr
  elif has brew; then brew install --cask firefox@esr && wrap firefox-esr /Applications/Firefox.app/Contents/MacOS/firefox
  else fail "install Firefox and put it on PATH as firefox-esr"
  fi
}

# link FOLDER PROGRAM...
link() {
  for name in "${@:2}"; do ln -sf "$tools/$1/bin/$name" "$tools/bin/$name"; done
}

# wrap NAME [VARIABLE=VALUE]... COMMAND... writes a script that runs the command.
wrap() {
  printf '#!/usr/bin/env bash\nexec env %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$tools/$1.new"
  chmod +x "$tools/$1.new"
  mv "$tools/$1.new" "$tools/bin/$1"
}

# Runs take turns. The lock names its holder, so that a dead run's lock can be broken.
lock() {
  until ln -s $$ "$tools/lock" 2>/dev/null; do
    if holder=$(readlink "$tools/lock") && ! kill -0 "$holder" 2>/dev/null; then rm -f "$tools/lock"; fi
    sleep 0.3
  done
  trap unlock EXIT
}

unlock() { rm -f "$tools/lock"; trap - EXIT; }

[ $# -gt 0 ] || usage
components=$(for name in "$@"; do group "$name"; done)
for component in $components; do
  case " $(group e2e) $(group lint) $(group bench) " in *" $component "*) ;; *) echo "unknown name: $component" >&2; usage ;; esac
done
for component in $components; do
  has "$(program "$component")" && continue
  echo "Installing $component"
  mkdir -p "$tools/bin"
  [ -w "$tools" ] || fail "cannot write to $tools: set WEIR_TOOLS to another folder"
  lock
  has "$(program "$component")" || install "$component"
  has "$(program "$component")" || fail "could not install $component: put $(program "$component") on PATH"
  unlock
done
