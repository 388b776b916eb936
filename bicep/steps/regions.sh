# Checks a change of regions. Who is a member is kept in the stores, so the list alone cannot take a region out.

# has LIST NAME tells whether a comma-separated list holds the name.
has() { [[ ,$1, == *",$2,"* ]]; }

# Sets the regions that the running apps and the gateway are told of: `served` at first, and `serving` once every app has its code.
check_regions() {
  local regions before known home region stays='' pattern='[a-z][a-z0-9]{1,23}(-[0-9]{1,2})?'
  home=$(chosen location | tr -d ' ' | lower) regions=$(chosen regions) before=$(previous regions) known=$(previous knownRegions)
  [[ ${regions:-$home} =~ ^$pattern(,$pattern){0,4}$ && -z $(tr , '\n' <<<"$regions" | sort | uniq -d) ]] ||
    fail "regions must be up to 5 different names with commas between them, such as westeurope,eastus"
  [[ -n $regions || $known != *,* ]] || fail "a fleet of regions cannot go back to regions=. Name those that stay, even if that is one"
  [[ $known == *,* ]] || has "${regions:-$home}" "$home" || fail "regions must include $home, the location of this deployment and of its first store"

  for region in ${before//,/ }; do
    if [[ $known != *,* ]] || has "$regions" "$region"; then continue; fi
    has "${RETIRED:-}" "$region" || fail "nothing was changed: $region is left out, and its store may hold a part of every limit." \
      "List it again, or retire it first (see docs/guides/azure.md) and set RETIRED=$region"
    say "Leaving out $region. Whatever is left of it stays, and is billed, until: make destroy-azure RESOURCE_GROUP=$RESOURCE_GROUP DEPLOYMENT=$name ONLY_REGION=$region"
  done
  for region in ${regions//,/ }; do
    if ! has "$known" "$region"; then
      known=${known:+$known,}$region
    elif [ "$region" != "$known" ] && ! has "$before" "$region"; then
      fail "$region was retired, and cannot return under that name. Give it a new one, such as ${region%-*}-2"
    fi
  done

  serving=''
  [[ $known != *,* ]] || serving=$regions
  served=$serving
  [ -z "$(previous store)" ] || served=$(previous servingRegions)
  for region in ${regions//,/ }; do
    if has "${served:-$home}" "$region"; then stays=true; fi
  done
  [[ -z $serving || -n $stays ]] || fail "regions must keep one of ${served:-$home}, which hold the rules and the counts"
  parameters+=("knownRegions=$known" "servingRegions=$served")
}
