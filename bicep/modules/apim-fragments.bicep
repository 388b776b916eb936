param name string
param weirUrl string

@description('The secret that holds the key of the gateway. Not needed with an audience.')
param keyUri string = ''

@description('The audience of Weir in Entra. With one, the gateway calls with its system-assigned identity in place of a key.')
param audience string = ''

func isComment(line string) bool => startsWith(line, '<!--') && endsWith(line, '-->')

// Consumption refuses rate-limit-by-key, and holds a policy to 16 KiB, so there the indentation and the comments go too.
func forTier(text string, tier string) string =>
  tier == 'Consumption'
    ? join(filter(map(split(text, '\n'), line => trim(line)), line => !startsWith(line, '<rate-limit-by-key ') && !isComment(line)), '\n')
    : text

@export()
func checkFragment(tier string, audience string) string =>
  replace(
    forTier(loadTextContent('../../infra/apim/weir-check.xml'), tier),
    '<fragment>',
    empty(audience) ? '<fragment>' : '<fragment>\n  <set-variable name="weir.audience" value="${replace(audience, '&', '&amp;')}" />'
  )

@export()
func reportFragment(tier string) string => forTier(loadTextContent('../../infra/apim/weir-report.xml'), tier)

resource service 'Microsoft.ApiManagement/service@2024-05-01' existing = {
  name: name
}

resource url 'Microsoft.ApiManagement/service/namedValues@2024-05-01' = {
  parent: service
  name: 'weir-url'
  properties: { displayName: 'weir-url', value: weirUrl }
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
  // It sends the credential that weir-check found, so an update of weir-check must come first.
  dependsOn: [check]
}
