# Uploads the code, and checks that Weir and the gateway work.

# get URL [CURL OPTION]... keeps the reply for reply_has.
get() { : >"$scratch/reply"; curl --silent --show-error --include --max-time 30 "$@" >"$scratch/reply"; }
reply_has() { grep -Eqi "$1" "$scratch/reply"; }
answered() { say "$1 answered: $(head -n 1 "$scratch/reply" | tr -d '\r') $(tail -n 1 "$scratch/reply" | cut -c 1-300)"; return 1; }

# each_app COMMAND... runs it for every region, with region, app_id and app_url set. The deployment's first region comes first.
each_app() {
  local app region app_id app_url
  for app in $(output everyApp | tr '[]",' ' '); do
    IFS='|' read -r region app_id app_url <<<"$app"
    "$@"
  done
}

restrict_app() { quietly rest --method patch --url "$app_id/config/web?api-version=2023-12-01" --body "{\"properties\": {$1}}"; }
public_access() { quietly resource update --ids "$app_id" --api-version 2023-12-01 --set "properties.publicNetworkAccess=$1"; }

# Code can be uploaded only to the app's own address. From outside the network, a private app is therefore opened
# to this machine alone, whose address Azure names when it refuses a call, until close_apps.
reach_app() {
  [ "$(output privateApp)" = true ] || return 0
  get "$app_url/healthz" || return
  reply_has '^HTTP/[0-9.]+ 403' || return 0
  local from=${DEPLOY_FROM:-$(tr -d '\r' <"$scratch/reply" | lower | sed -n 's|^x-ms-forbidden-ip: *\([0-9.]*\)$|\1/32|p')}
  [[ $from =~ ^[0-9.]+/[0-9]+$ ]] ||
    { say "The app is private. Run this inside its network, or set DEPLOY_FROM to this machine's public addresses, such as 203.0.113.0/28."; return 1; }
  say "The app is private: opening it to $from for this deployment. If a policy forbids that, run this inside its network."
  [[ ${opened:-} == *"$app_id"* ]] || opened="${opened:-} $app_id"
  restrict_app "\"ipSecurityRestrictionsDefaultAction\": \"Deny\", \"scmIpSecurityRestrictionsUseMain\": true,
    \"ipSecurityRestrictions\": [{\"name\": \"deploy\", \"priority\": 100, \"action\": \"Allow\", \"ipAddress\": \"$from\"}]" && public_access Enabled
  return 1 # it takes a moment
}

close_apps() {
  local app_id left=''
  for app_id in ${opened:-}; do
    public_access Disabled && restrict_app '"ipSecurityRestrictionsDefaultAction": "Allow", "ipSecurityRestrictions": []' || left="$left $app_id"
  done
  opened=$left
  [ -z "$left" ]
}

deploy_code() {
  say "Deploying the code to ${app_id##*/} in $region"
  patiently "the function app to take its code" upload
}

await_weir() { patiently "Weir to answer from its store in $region" weir_is_ready; }

show_app() {
  echo "Weir answers at $app_url in $region"
  echo "Dashboard: $app_url/ui/"
}

# After an upload, az polls the host, in some versions without end. So it runs in a process group that can be ended.
upload() {
  reach_app || return
  local deadline=$((SECONDS + ${UPLOAD_SECONDS:-300})) status=0
  set -m
  quietly functionapp deployment source config-zip --resource-group "$RESOURCE_GROUP" --name "${app_id##*/}" \
    --src "$package" --build-remote false </dev/null >"$scratch/upload" 2>&1 &
  uploader=$!
  set +m
  while kill -0 "$uploader" 2>/dev/null && [ $SECONDS -lt $deadline ]; do sleep 0.1; done
  if stop_upload; then echo "az did not finish in ${UPLOAD_SECONDS:-300} s, and was stopped." >>"$scratch/upload"; fi
  wait "$uploader" 2>/dev/null || status=$?
  uploader=''
  [ $status != 0 ] || return 0
  # With these words the code is there. An unhealthy host is for weir_is_ready, which can mend its usual cause.
  if grep -q 'Checking the health of the function app' "$scratch/upload"; then cat "$scratch/upload"; return 0; fi
  cat "$scratch/upload" >&2
  return 1
}

stop_upload() { [ -n "${uploader:-}" ] && kill -- "-$uploader" 2>/dev/null; }

healthy() { get "$app_url/readyz" && reply_has '"ready": *true' && reply_has '"degraded": *false'; }

# One good answer could come from an instance that is about to be replaced, or that has not yet missed its store.
weir_is_ready() {
  reach_app || return
  healthy && sleep "${PAUSE:-15}" && healthy && sleep "${PAUSE:-15}" && healthy && return
  # A reference that was read before the app's role worked is not read again for a day, and stops Weir's start.
  local references
  references=$app_id/config/configreferences/appsettings
  text rest --url "$references?api-version=2023-12-01" --query "value[?properties.status!='Resolved'].[name, properties.status]" >&2
  quietly rest --method post --url "$references/refresh?api-version=2023-12-01"
  answered Weir
}

sample_key="rest --method post --query primaryKey --url"

# The sample API fails closed, so it answers 200 only on a decision. A refusal is a decision too.
gateway_gets_a_decision() {
  local key
  key=$(text $sample_key "$(output sampleSubscriptionId)/listSecrets?api-version=2024-05-01") || return
  printf 'Ocp-Apim-Subscription-Key: %s\n' "$key" >"$scratch/header"
  get "$(output sampleUrl)" --header "@$scratch/header" || return
  reply_has '^HTTP/[0-9.]+ 200|^X-Weir-Decision:' || answered "The sample API"
}
