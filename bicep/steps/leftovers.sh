# Clears the way of what a deleted group, or a run that did not finish, left behind.

ensure_group() {
  group_exists && return
  [ -n "${LOCATION:-}" ] || fail "the resource group $RESOURCE_GROUP does not exist: set LOCATION to create it"
  quietly group create --name "$RESOURCE_GROUP" --location "$LOCATION" --tags "weirDeployment=$name"
}

# Azure carries on with a deployment whose script was stopped.
no_deployment_runs() {
  local state
  state=$(text deployment group list --resource-group "$RESOURCE_GROUP" --query "[?name=='$name'].properties.provisioningState") || return
  [[ $state != Running && $state != Accepted ]] || { say "The deployment $name is still running."; return 1; }
}

# find_deleted runs before the group is made, since that fixes the region.
find_deleted() {
  if ! old_vault=$(deleted_vault) || ! old_gateway=$(deleted_gateway); then
    say "Could not look for a deleted vault or gateway, which takes the right to read the subscription. Going on."
    old_vault='' old_gateway=''
  fi
  local deleted region
  for deleted in "$old_vault" "$old_gateway"; do
    region=${deleted#*$'\t'}
    [[ -z $deleted || -z ${LOCATION:-} || $(lower <<<"${region// /}") == "$(lower <<<"${LOCATION// /}")" ]] ||
      fail "a deleted vault or gateway of this deployment is in $region, and cannot move." \
        "Deploy there to recover it, or purge it: make destroy-azure RESOURCE_GROUP=$RESOURCE_GROUP DEPLOYMENT=$name"
  done
}

# They are recovered and never purged here: the keys and APIs in them may be the only copy.
recover_deleted() {
  [ -z "$old_vault" ] || recover_vault "${old_vault%%$'\t'*}" "${old_vault#*$'\t'}"
  [ -z "$old_gateway" ] || recover_gateway "${old_gateway%%$'\t'*}" "${old_gateway#*$'\t'}"
}

recover_vault() {
  say "Recovering the deleted vault ${1##*/}, with its keys and settings"
  quietly keyvault recover --name "${1##*/}" --resource-group "$RESOURCE_GROUP" --location "$2"
}

# A restore ignores every other property, but the request must have them.
recover_gateway() {
  say "Recovering the deleted gateway ${1##*/}, with its APIs"
  quietly rest --method put --url "$1?api-version=2024-05-01" --body "{\"location\": \"$2\", \"sku\": {\"name\": \"Developer\", \"capacity\": 1},
    \"properties\": {\"restore\": true, \"publisherName\": \"Weir\", \"publisherEmail\": \"weir@example.com\"}}"
  patiently "the gateway to be recovered" gateway_is_up "$1"
}

gateway_is_up() {
  local state
  state=$(text rest --url "$1?api-version=2024-05-01" --query properties.provisioningState) || return
  [ "$state" = Succeeded ] || { say "Its state is $state."; return 1; }
}

# Azure refuses to create a store again over one whose creation failed. Such a store has never held data.
delete_failed_stores() {
  local clusters accounts='' all id
  clusters=$(text rest --url "/subscriptions/{subscriptionId}/resourceGroups/$RESOURCE_GROUP/providers/Microsoft.Cache/redisEnterprise?api-version=2025-07-01" \
    --query "value[?properties.resourceState=='CreateFailed'].id" | ours) || return
  # An account's state does not tell a failed creation from a failed update. The error does, and names it.
  if grep -q 'previous attempt to create it was not successful' "$scratch/deploy-error"; then
    all=$(text resource list --resource-group "$RESOURCE_GROUP" --query "[?type=='Microsoft.DocumentDB/databaseAccounts'].id" | ours) || return
    for id in $all; do
      if grep -q "${id##*/} is in a failed provisioning state" "$scratch/deploy-error"; then accounts="$accounts $id"; fi
    done
  fi
  for id in $clusters $accounts; do
    say "Deleting ${id##*/}, whose creation failed"
    quietly resource delete --ids "$id" || return
  done
}
