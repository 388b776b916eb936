#!/usr/bin/env bash
# Deletes for good what deploy.sh made: the resources with their data, and the names that Azure would keep. Safe to run again.
# Whatever else is in the group stays. With ONLY_REGION, only that region's part goes. See docs/guides/azure.md.
set -euo pipefail

. "$(dirname "$0")/steps/common.sh"

list() { text resource list --resource-group "$RESOURCE_GROUP" --query "$1"; }

# confirm WHAT
confirm() {
  local answer=${CONFIRM:-}
  say "This deletes $1."
  [ -n "$answer" ] || [ ! -t 0 ] || read -r -p "Type the name of the group to go on: " answer
  [ "$answer" = "$RESOURCE_GROUP" ] || fail "nothing was deleted. To go on, set CONFIRM=$RESOURCE_GROUP"
}

# A release that did not tag its resources tagged only its vault, in another way.
require_tags() {
  local untagged
  untagged=$(list "[?tags.weir=='$name' && !(tags.weirDeployment)].id")
  [ -z "$untagged" ] || fail "this deployment's resources are not tagged yet. Deploy it once more, or delete the whole group and then run this again"
}

# A resource cannot go while another uses it, so each pass deletes what it can.
delete_resources() {
  local ids id status=0
  ids=$(list "[?$doomed].id") || return
  for id in $ids; do
    # An app that is deleted while in a subnet can leave a hold on it.
    [[ $id != */Microsoft.Web/sites/* ]] || quietly rest --method delete --url "$id/networkConfig/virtualNetwork?api-version=2023-12-01" || true
    echo "Deleting ${id#*/providers/}"
    quietly resource delete --ids "$id" || status=1
  done
  return $status
}

# The history holds the parameters, which the next deployment would take over.
delete_history() {
  local found
  found=$(text deployment group list --resource-group "$RESOURCE_GROUP" --query "[?name=='$name'].name")
  [ -z "$found" ] || quietly deployment group delete --resource-group "$RESOURCE_GROUP" --name "$name"
}

# The group goes if deploy.sh made it, and it holds only the shared DNS zones and the alerts that Azure adds by itself.
delete_group() {
  local maker others
  maker=$(text group show --name "$RESOURCE_GROUP" --query tags.weirDeployment)
  others=$(list "[?!(type=='Microsoft.Network/privateDnsZones' && starts_with(name, 'privatelink.')) && !starts_with(name, 'Failure Anomalies - ')
    && name!='Application Insights Smart Detection'].name")
  if [[ $maker == "$name" && -z $others ]]; then
    quietly group delete --name "$RESOURCE_GROUP" --yes
  else
    echo "The group $RESOURCE_GROUP stays, with what is not this deployment's alone."
  fi
}

purge() {
  local vault gateway id
  vault=$(deleted_vault)
  gateway=$(deleted_gateway)
  id=${gateway%%$'\t'*}
  [ -z "$gateway" ] || quietly apim deletedservice purge --service-name "${id##*/}" --location "${gateway#*$'\t'}"
  id=${vault%%$'\t'*}
  [ -z "$vault" ] || quietly keyvault purge --name "${id##*/}" --location "${vault#*$'\t'}" ||
    fail "the vault could not be purged. If it is protected from that, it stays until its time is up, and a new deployment recovers it"
}

# The registration stays, since it holds people's roles. It must not send their tokens to a host name that anyone can now take.
retire_registration() {
  local address
  address=$(registration)
  if quietly rest --method patch --url "$address" --body '{"spa": {"redirectUris": []}}' 2>"$scratch/error"; then
    echo "The app registration \"Weir ($RESOURCE_GROUP, $name)\" stays in Entra, with its people's roles and no sign-in address."
  elif grep -q Authorization_RequestDenied "$scratch/error"; then
    say "You may not change app registrations. If this deployment had auth=entra, have the redirect URI of its registration removed."
  elif ! grep -q Request_ResourceNotFound "$scratch/error"; then
    fail "could not look for an app registration: $(<"$scratch/error")"
  fi
}

doomed="tags.weirDeployment=='$name'"
if [ -n "${ONLY_REGION+given}" ]; then
  [[ $ONLY_REGION =~ ^[a-z][a-z0-9-]*$ ]] || fail "ONLY_REGION must be one name from regions, such as eastus. To delete every region, leave it unset"
  doomed="$doomed && tags.weirRegion=='$ONLY_REGION'"
  found=$(list "[?$doomed].id")
  [ -n "$found" ] || fail "the deployment $name has nothing of a region $ONLY_REGION"
  found=$(list "[?tags.weirDeployment=='$name' && type=='Microsoft.Web/sites' && tags.weirRegion!='$ONLY_REGION'].id")
  [ -n "$found" ] || fail "$ONLY_REGION is the last region. To delete the whole deployment, leave ONLY_REGION unset"
  confirm "the app and the store of the region $ONLY_REGION for good, with its part of every count and credit. The other regions stay"
  patiently "the resources to be deleted" delete_resources
  echo "The region $ONLY_REGION is gone. Its host names are free for anyone to take, so do not wait: unless that is done, run \`weir regions retire $ONLY_REGION\`, and deploy without it, with RETIRED=$ONLY_REGION."
  exit
fi

confirm "the deployment $name in $RESOURCE_GROUP for good: every region's store with the rules and counters, its keys, its logs, and a gateway that it made with every API in it"
if group_exists; then
  require_tags
  patiently "the resources to be deleted" delete_resources
  delete_history
  delete_group
fi
retire_registration
purge
echo "The deployment $name is gone. What it added to a gateway or a Redis of your own stays: see docs/guides/azure.md."
