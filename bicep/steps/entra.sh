# For auth=entra: the app registration with Weir's roles, which Resource Manager cannot make, and who has them.

upsert() { quietly rest --method patch --url "$1" --headers Prefer=create-if-missing --body "$2"; }
read_client_id() { client_id=$(text rest --url "$own_registration" --query appId); }

register() {
  own_registration='' client_id=$(chosen existingEntraClientId)
  [ "$(chosen auth)" = entra ] || return 0
  if [ -z "$client_id" ]; then
    say "Registering Weir in Entra"
    own_registration=$(registration)
    sed "s/DISPLAY_NAME/Weir ($RESOURCE_GROUP, $name)/" "$here/registration.json" >"$scratch/registration.json"
    upsert "$own_registration" "@$scratch/registration.json" ||
      fail "could not write the app registration. Without the right to, have one made and give existingEntraClientId: see docs/guides/azure.md"
    patiently "the app registration to appear" read_client_id
    patiently "its service principal" upsert "$graph/servicePrincipals(appId='$client_id')" '{}'
  fi
  parameters+=("entraClientId=$client_id")
}

# grant ROLE PRINCIPAL
grant() {
  local address="$graph/servicePrincipals(appId='$client_id')" ids weir role held
  ids=$(text rest --url "$address" --query "join(' ', [id, appRoles[?value=='$1'].id | [0] || ''])") || return
  weir=${ids% *} role=${ids#* }
  [ -n "$role" ] || { say "The app registration $client_id has no role $1."; return 1; }
  # The list comes in pages, so a role that is not on the first is granted again, which Graph refuses in these words.
  held=$(text rest --url "$graph/servicePrincipals/$weir/appRoleAssignedTo" --query "value[?principalId=='$2' && appRoleId=='$role'].id") || return
  [ -z "$held" ] || return 0
  quietly rest --method post --url "$graph/servicePrincipals/$weir/appRoleAssignedTo" \
    --body "{\"principalId\": \"$2\", \"resourceId\": \"$weir\", \"appRoleId\": \"$role\"}" 2>"$scratch/grant-error" && return
  grep -q 'already exists' "$scratch/grant-error" || { cat "$scratch/grant-error" >&2; return 1; }
}

# These need the client id and the apps' addresses. The dashboard asks for the scopes that the registration lists, so it lists its own.
dashboard_uri() { printf ', "%s/ui/"' "$app_url"; }
register_dashboard() {
  local scope uris
  uris=$(each_app dashboard_uri)
  scope=$(text rest --url "$own_registration" --query "api.oauth2PermissionScopes[0].id") || return
  quietly rest --method patch --url "$own_registration" --body "{\"identifierUris\": [\"api://$client_id\"],
    \"spa\": {\"redirectUris\": [${uris#, }]},
    \"requiredResourceAccess\": [{\"resourceAppId\": \"$client_id\", \"resourceAccess\": [{\"id\": \"$scope\", \"type\": \"Scope\"}]}]}"
}

grant_roles() {
  granted=''
  [ "$(chosen auth)" = entra ] || return 0
  if [ -n "$own_registration" ]; then
    patiently "the dashboard's address to be registered" register_dashboard
    patiently "the role admin for $operator" grant admin "$operator"
  fi
  patiently "the role check for the gateway's identity, $(output gatewayPrincipalId)" grant check "$(output gatewayPrincipalId)"
  granted=$client_id/$(output gatewayPrincipalId)
}
