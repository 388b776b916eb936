#!/usr/bin/env bash
# Deploys Weir to a resource group: the resources, then the code, then a smoke check. Safe to run again, also after a failure.
# Needs az (signed in), curl and openssl. See docs/guides/azure.md.
set -euo pipefail

here=$(dirname "$0")
for step in common leftovers resources regions entra app; do . "$here/steps/$step.sh"; done

[ $# -ge 1 ] || fail "usage: RESOURCE_GROUP=NAME [LOCATION=REGION] $0 ZIP [PARAMETER=VALUE | @FILE.json]..."
[ -f "$1" ] || fail "$1 does not exist: run make package"
for tool in curl openssl; do command -v $tool >/dev/null || fail "$tool is not installed"; done
require_keys
package=$1
shift

finish() {
  stop_upload || true
  close_apps || say "An app may still be open to this machine's address. Deploy again to close it."
  rm -rf "$scratch"
}
trap finish EXIT
trap 'exit 130' INT TERM

find_deleted
ensure_group
operator=${OPERATOR_ID:-$(operator_id)}
patiently "the last deployment to end" no_deployment_runs
recover_deleted
gather_parameters "$@"
check_regions
check_existing_redis
check_private_app
choose_gateway_log
prepare_network
register

say "Deploying the resources to $RESOURCE_GROUP"
deploy_resources
grant_roles

each_app deploy_code
each_app await_weir

# The old way is given up only now that the new one is there.
if [[ $(chosen network) == private && $closed == false || -n $granted && $granted != "$(previous grantedGateway)" || $serving != "$served" ]]; then
  say "Deploying the resources again, to switch over to the private network, the managed identity or the new regions"
  [ "$(chosen network)" != private ] || parameters+=(closeNetwork=true)
  parameters+=("grantedGateway=$granted" "servingRegions=$serving")
  deploy_resources
  each_app await_weir
fi
patiently "the app to be private again" close_apps
[ -z "$(output sampleUrl)" ] || patiently "the gateway to get a decision from Weir" gateway_gets_a_decision
require_closed_redis

inside=''
[ "$(chosen network)" != private ] || inside=', from inside the network'
each_app show_app
echo "Admin key$inside: az keyvault secret show --vault-name $(output vault) --name admin-keys --query value --output tsv"
if [ -n "$(output sampleUrl)" ]; then
  echo "Sample API: curl -i $(output sampleUrl) -H \"Ocp-Apim-Subscription-Key: \$(az $sample_key '$(output sampleSubscriptionId)/listSecrets?api-version=2024-05-01' --output tsv)\""
else
  echo "The way through your gateway was not checked. With sampleApi=true it is."
fi
if [ "$(output privateApp)" = true ]; then
  echo "The app and its dashboard can be reached only from inside the network."
elif [ -n "$inside" ]; then
  echo "The app stays public, behind its keys and tokens. A private one needs a gateway that is in the network: see appAccess in docs/guides/azure.md."
fi
[[ $(chosen alwaysReady) != [01] ]] || echo "With alwaysReady under 2, each update has a short gap."
