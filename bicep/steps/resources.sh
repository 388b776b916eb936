# Works out the template's parameters, checks them, and deploys it.

# The user's parameters. One that is left out stays as it was: a default could move a running Weir to an empty store.
kept='location regions store redisSku existingRedisId existingApimId apimSku sampleApi network addressPrefix regionsAddressPrefix appAccess auth
  existingEntraClientId alwaysReady rollingUpdates maxInstances concurrency alertEmails alertPhones alertWebhooks
  refusalAlertThreshold dailyLogGb'

# fields NAME... makes a query that turns parameters or outputs into lines of NAME=VALUE. A list comes as JSON.
fields() {
  local field query=''
  for field in "$@"; do query="$query, join('=', ['$field', to_string($field.value)])"; done
  echo "[${query#, }]"
}

# field FILE NAME reads one of those lines. Azure gives null for what a deployment did not have.
field() {
  local line
  while IFS= read -r line; do
    if [[ $line == "$2="* && $line != "$2=null" ]]; then echo "${line#*=}"; fi
  done <"$scratch/$1"
}
previous() { field previous "$1"; }
chosen() { field chosen "$1"; }
output() { field outputs "$1"; }

require_keys() {
  local variable pattern='^[A-Za-z0-9._~+/=-]{16,}(,[A-Za-z0-9._~+/=-]{16,})*$'
  for variable in API_KEYS ADMIN_KEYS; do
    [[ -z ${!variable:-} || ${!variable} =~ $pattern ]] || fail "$variable must be keys of 16 or more letters, digits or ._~+/=- with commas between them"
  done
}

operator_id() {
  local kind principal
  kind=$(text account show --query user.type) || return
  [ "$kind" != user ] || { text ad signed-in-user show --query id; return; }
  principal=$(text account show --query user.name) && text ad sp show --id "$principal" --query id
}

# keys SECRET VARIABLE prints the keys given, or a new one, or nothing to keep those in the vault.
keys() { if [ -n "${!2:-}" ]; then echo "${!2}"; elif ! grep -qx "$1" <<<"$stored"; then openssl rand -hex 24; fi; }

# Only Resource Manager is asked about the vault. It needs no role there, and no way into a private network.
gather_secrets() {
  local vault_id stored='' api_keys admin_keys
  # A vault that was just recovered may have no tags.
  vault_id=$(text keyvault list --resource-group "$RESOURCE_GROUP" --query "[?tags.weir=='$name' || !tags].id" | ours)
  [ -z "$vault_id" ] || stored=$(text rest --url "$vault_id/secrets?api-version=2023-07-01" --query "value[?properties.contentType!='empty'].name")
  api_keys=$(keys api-keys API_KEYS)
  admin_keys=$(keys admin-keys ADMIN_KEYS)
  printf '{"apiKeys": {"value": "%s"}, "adminKeys": {"value": "%s"}}' "$api_keys" "$admin_keys" >"$scratch/keys.json"
  parameters+=("@$scratch/keys.json")
  grep -qx settings <<<"$stored" || return 0
  quietly keyvault update --name "${vault_id##*/}" --resource-group "$RESOURCE_GROUP" --enabled-for-template-deployment true
  printf '{"savedSettings": {"reference": {"keyVault": {"id": "%s"}, "secretName": "settings"}}}' "$vault_id" >"$scratch/settings.json"
  parameters+=("@$scratch/settings.json")
}

# gather_parameters GIVEN... fills the list `parameters`, in which a later entry wins.
gather_parameters() {
  local parameter
  text deployment group list --resource-group "$RESOURCE_GROUP" \
    --query "[?name=='$name'] | [0].properties.parameters.$(fields $kept rulesFile closeNetwork grantedGateway knownRegions servingRegions)" >"$scratch/previous"
  [ -z "$(previous rulesFile)" ] || [ -n "${RULES+given}" ] ||
    fail "the last deployment had RULES=$(previous rulesFile): give that again, or RULES= for the default rule"
  parameters=()
  for parameter in $kept; do
    previous "$parameter" >"$scratch/$parameter.value"
    [ -z "$(<"$scratch/$parameter.value")" ] || parameters+=("$parameter=@$scratch/$parameter.value")
  done
  parameters+=("$@" "name=$name" "operatorId=$operator" "rulesFile=${RULES:-}" "grantedGateway=$(previous grantedGateway)")
  gather_secrets
  # Azure merges the files, the pairs and the defaults, and refuses a wrong value before anything changes.
  template validate --query "properties.parameters.$(fields $kept)" >"$scratch/chosen"
}

template() {
  text deployment group "$1" --resource-group "$RESOURCE_GROUP" --name "$name" --template-file "$here/main.bicep" "${@:2}" --parameters "${parameters[@]}"
}

existing_redis() { text rest --url "$(chosen existingRedisId)?api-version=2024-03-01" --query "properties.$1"; }
existing_gateway() { text rest --url "$(chosen existingApimId)$1?api-version=2024-05-01" --query "$2"; }

# Weir cannot check this itself: the role that it gets on such a cache may not run INFO.
check_existing_redis() {
  [ "$(chosen store)" = existing-redis ] || return 0
  local id policy entra
  id=$(chosen existingRedisId)
  [ -n "$id" ] || fail "store=existing-redis needs existingRedisId"
  policy=$(existing_redis 'redisConfiguration."maxmemory-policy"')
  entra=$(existing_redis 'redisConfiguration."aad-enabled"')
  [ "$policy" = noeviction ] || fail "${id##*/} evicts keys when it is full (${policy:-volatile-lru}), which resets limits." \
    "Run: az redis update --ids $id --set redisConfiguration.maxmemory-policy=noeviction"
  [ "$(lower <<<"$entra")" = true ] || fail "turn Entra authentication on for ${id##*/} first"
}

check_private_app() {
  [ "$(chosen appAccess)" = private ] || return 0
  [ "$(chosen network)" = private ] || fail "appAccess=private needs network=private"
  if [ -z "$(chosen existingApimId)" ]; then
    [[ $(chosen apimSku) =~ ^(Developer|StandardV2)$ ]] ||
      fail "the $(chosen apimSku) tier cannot reach a private app: choose apimSku=StandardV2 or Developer, or appAccess=auto"
    return
  fi
  local joined
  joined=$(existing_gateway '' properties.virtualNetworkType)
  [[ $joined =~ ^(External|Internal)$ ]] || fail "the gateway is in no virtual network, so it cannot reach a private app: choose appAccess=auto"
}

# A service has one diagnostic for Application Insights. If it has its own, that stays, and the alert reads where it writes.
choose_gateway_log() {
  [ -n "$(chosen existingApimId)" ] || return 0
  local logger insights
  logger=$(existing_gateway /diagnostics "value[?name=='applicationinsights'].properties.loggerId")
  if [[ -z $logger || $logger == */loggers/weir ]]; then
    parameters+=(addGatewayDiagnostic=true)
    return
  fi
  insights=$(existing_gateway "/loggers/${logger##*/}" properties.resourceId)
  [ -n "$insights" ] || say "The gateway's logger ${logger##*/} has no resourceId, so the alert $name-no-decision cannot read its traces and will not fire."
  parameters+=("gatewayInsightsId=$insights")
}

# A Weir that runs in public gets its private endpoints first. Public access ends in a second deployment.
prepare_network() {
  closed=false
  if [ "$(chosen network)" = private ]; then
    [[ -n $(previous store) && $(previous closeNetwork) != true ]] || closed=true
    local state
    state=$(text provider show --namespace Microsoft.App --query registrationState)
    [ "$state" = Registered ] || quietly provider register --namespace Microsoft.App --wait
  fi
  parameters+=("closeNetwork=$closed")
}

deploy_once() {
  template create --query "properties.outputs.$(fields everyApp privateApp vault gatewayPrincipalId sampleUrl sampleSubscriptionId)" \
    >"$scratch/outputs" 2>"$scratch/deploy-error" && return
  cat "$scratch/deploy-error" >&2
  delete_failed_stores
  return 1
}

deploy_resources() {
  patiently "the resources to be deployed" deploy_once
  # The keys are in the vault now. Writing them again would restart the app.
  echo '{"apiKeys": {"value": ""}, "adminKeys": {"value": ""}}' >"$scratch/keys.json"
}

# Others may use that cache, so its owner closes it.
require_closed_redis() {
  [[ $(chosen store) == existing-redis && $(chosen network) == private ]] || return 0
  local access
  access=$(existing_redis publicNetworkAccess)
  [ "$access" = Disabled ] || fail "Weir now reaches your Redis privately, but the cache is still public. When its other clients are ready, run:" \
    "az resource update --ids $(chosen existingRedisId) --set properties.publicNetworkAccess=Disabled"
}
