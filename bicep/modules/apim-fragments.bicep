param name string

@description('The apps that the gateway may call. It asks the one in its own region, or else the first, and then the next.')
param apps { region: string, url: string }[]

@description('The regions whose apps have their code.')
param serving string[]

@description('The secret that holds the key of the gateway. Not needed with an audience.')
param keyUri string = ''

@description('The audience of Weir in Entra. With one, the gateway calls with its system-assigned identity in place of a key.')
param audience string = ''

func isComment(line string) bool => startsWith(line, '<!--') && endsWith(line, '-->') || startsWith(line, '/*') && endsWith(line, '*/')

func withoutOutageLimit(text string) string =>
  join(map(split(text, '<!-- The outage limit'), part => last(split(part, '<!-- The end of the outage limit. -->'))), '')

func compact(text string) string =>
  replace(join(filter(map(split(text, '\n'), line => trim(line)), line => !empty(line) && !isComment(line)), '\n'), '>\n<', '><')

// Consumption refuses rate-limit-by-key, and holds a policy to 16 KiB, so there the indentation and the comments go too.
func forTier(text string, tier string) string => tier == 'Consumption' ? compact(withoutOutageLimit(text)) : text

@export()
func checkFragment(tier string, audience string) string =>
  replace(
    forTier(loadTextContent('../../infra/apim/weir-check.xml'), tier),
    '<fragment>',
    empty(audience) ? '<fragment>' : '<fragment>\n  <set-variable name="weir.audience" value="${replace(audience, '&', '&amp;')}" />'
  )

@export()
func reportFragment(tier string) string => forTier(loadTextContent('../../infra/apim/weir-report.xml'), tier)

func addresses(all { region: string, url: string }[]) string =>
  length(all) == 1 ? all[0].url : join(map(all, app => '${split(app.region, '-')[0]}=${app.url}'), ',')

resource service 'Microsoft.ApiManagement/service@2024-05-01' existing = {
  name: name
}

resource url 'Microsoft.ApiManagement/service/namedValues@2024-05-01' = {
  parent: service
  name: 'weir-url'
  properties: { displayName: 'weir-url', value: addresses(filter(apps, app => contains(serving, app.region))) }
}

resource key 'Microsoft.ApiManagement/service/namedValues@2024-05-01' = {
  parent: service
  name: 'weir-api-key'
  properties: empty(audience)
    ? { displayName: 'weir-api-key', secret: true, keyVault: { secretIdentifier: keyUri } }
    : { displayName: 'weir-api-key', secret: true, value: 'unused' }
}

// A fragment is refused unless the named values in it exist, which Bicep cannot see.
resource check 'Microsoft.ApiManagement/service/policyFragments@2024-05-01' = {
  parent: service
  name: 'weir-check'
  properties: {
    description: 'Inbound: asks Weir whether the call may go now.'
    format: 'xml'
    value: checkFragment(service.sku.name, audience)
  }
  dependsOn: [url, key]
}

resource report 'Microsoft.ApiManagement/service/policyFragments@2024-05-01' = {
  parent: service
  name: 'weir-report'
  properties: {
    description: 'Outbound and on-error: adds the limit headers and tells Weir how the call ended.'
    format: 'xml'
    value: reportFragment(service.sku.name)
  }
  // It uses the credential and the addresses that weir-check found, so an update of weir-check must come first.
  dependsOn: [check]
}
