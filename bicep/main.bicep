// Weir on Azure: a Flex Consumption function app and a store in each region, with keys, API Management and alerts. See docs/guides/azure.md.

@description('Starts the name of every resource. Lower-case letters and digits, beginning with a letter.')
@minLength(2)
@maxLength(10)
param name string = 'weir'

@description('The first region. It also holds what the regions share: the vault, the identity and a new gateway.')
param location string = resourceGroup().location

@description('Up to 5 regions, comma-separated, such as westeurope,eastus. One that was retired comes back as eastus-2. Empty is location alone.')
param regions string = ''

@allowed(['managed-redis', 'existing-redis', 'cosmos'])
param store string = 'managed-redis'

@description('The size of a new Azure Managed Redis.')
param redisSku string = 'Balanced_B0'

@description('For existing-redis: the resource id of an Azure Cache for Redis with Entra authentication on. Further regions get a new Managed Redis.')
param existingRedisId string = ''

@description('The resource id of an API Management service with a system-assigned identity. Empty creates one, with a sample API.')
param existingApimId string = ''

@description('The tier of a new API Management service.')
@allowed(['Consumption', 'Developer', 'BasicV2', 'StandardV2'])
param apimSku string = 'Consumption'

@description('Adds the sample API to an existing service too, so that deploy.sh can check the way through the gateway.')
param sampleApi bool = false

@description('With private, the store, the vault and the storage can be reached only from a new virtual network.')
@allowed(['public', 'private'])
param network string = 'public'

@description('The addresses of that network: a /24 or more.')
param addressPrefix string = '10.83.0.0/24'

@description('The addresses from which each further region takes a /24 for its network.')
param regionsAddressPrefix string = '10.84.0.0/19'

@description('Whether the function app is private too. With auto, it is if a new gateway can join the network.')
@allowed(['auto', 'private', 'public'])
param appAccess string = 'auto'

@description('With entra, the gateway calls with its managed identity and people sign in to the dashboard.')
@allowed(['key', 'entra'])
param auth string = 'key'

@description('For entra: the client id of an app registration of your own. Without it, deploy.sh makes one.')
param existingEntraClientId string = ''

@description('API keys, comma-separated; API Management sends the first. Required the first time. Empty keeps those in the vault.')
@secure()
param apiKeys string = ''

@description('Admin keys, comma-separated. Required the first time. Empty keeps those in the vault.')
@secure()
param adminKeys string = ''

@description('The object id of a user, group or service principal that may read the keys.')
param operatorId string = ''

@description('Instances kept warm. With none, a cold start outlasts the timeout of the gateway. An update with no gap needs two.')
@minValue(0)
param alwaysReady int = 2

@description('Replaces instances a few at a time, and not all at once. Microsoft listed this as a preview in October 2025.')
param rollingUpdates bool = true

@minValue(1)
@maxValue(1000)
param maxInstances int = 40

@description('Checks that one instance takes at once, before another is started. Queued ones count, so keep the max_size of a queue well under concurrency times alwaysReady.')
@minValue(1)
@maxValue(1000)
param concurrency int = 100

@description('More app settings, such as WEIR_NAMESPACE. Give all or none: the vault keeps a copy for the next deployment.')
@secure()
#disable-next-line secure-parameter-default
param settings object = json(empty(savedSettings) ? '{}' : savedSettings)

@description('The name of the file of initial rules in the code that is deployed, if any. It tags the function app.')
param rulesFile string = ''

@description('Where alerts go. The first also publishes a new API Management service.')
param alertEmails string[] = []

param alertPhones { countryCode: string, number: string }[] = []

param alertWebhooks string[] = []

@description('Refusals in 5 minutes above which an alert fires.')
@minValue(1)
param refusalAlertThreshold int = 1000

@description('The most log data that is taken in a day, in GB.')
@minValue(1)
param dailyLogGb int = 1

// deploy.sh sets the rest.

@description('The settings of the last deployment, as JSON, by a reference to the vault.')
@secure()
param savedSettings string = ''

@description('False leaves public access on while a running Weir moves into the network.')
param closeNetwork bool = true

@description('Every region that was ever listed, in order, so that each keeps its addresses when another goes.')
param knownRegions string = regions

@description('The regions whose apps have their code. Until a new one is among them, they and the gateway are not told of it. Empty is one store.')
param servingRegions string = contains(regions, ',') ? regions : ''

param entraClientId string = existingEntraClientId

@description('CLIENT_ID/PRINCIPAL_ID, once the gateway has the role check. Until then it sends a key: a token without the role would be cached for a day.')
param grantedGateway string = ''

@description('Whether to add a diagnostic to an existing service. It would replace one that the service has.')
param addGatewayDiagnostic bool = false

@description('The Application Insights that an existing service already logs to, if any.')
param gatewayInsightsId string = ''

var uniqueName = '${name}-${uniqueString(resourceGroup().id, name)}'

// destroy.sh deletes what has this tag, or one region's part by the tag weirRegion.
var tags = { weirDeployment: name }

var home = toLower(replace(location, ' ', ''))
var listed = empty(regions) ? [home] : split(regions, ',')
var known = union(split(knownRegions, ','), listed)
var serving = empty(servingRegions) ? [home] : filter(listed, region => contains(split(servingRegions, ','), region))

// A place has a network, logs and alerts. The home is one even after it is retired, for the vault and the gateway.
// Its resources have the names that they have with one region, so it keeps its store when others are added.
var placeNames = union([home], listed)
var places = map(
  placeNames,
  region =>
    region == home
      ? { region: region, location: location, prefix: name, name: uniqueName, tags: tags, addressPrefix: addressPrefix }
      : {
          region: region
          location: split(region, '-')[0]
          prefix: '${name}-${region}'
          name: '${name}-${uniqueString(resourceGroup().id, name, region)}'
          tags: union(tags, { weirRegion: region })
          addressPrefix: cidrSubnet(regionsAddressPrefix, 24, indexOf(known, region))
        }
)

// A site is a place with an app and a store.
var sites = map(
  filter(places, place => contains(listed, place.region)),
  place =>
    union(place, {
      place: indexOf(placeNames, place.region)
      store: store == 'existing-redis' && place.region != home ? 'managed-redis' : store
      storageName: 'weir${uniqueString(place.name)}'
      tags: contains(knownRegions, ',') ? union(tags, { weirRegion: place.region }) : tags
    })
)

// A scope is worked out even for a module that is not deployed, so the id always has all its parts.
var apimId = split(empty(existingApimId) ? resourceId('Microsoft.ApiManagement/service', uniqueName) : existingApimId, '/')

var newGateway = empty(existingApimId)
var withSample = newGateway || sampleApi
var clientId = auth == 'entra' ? entraClientId : ''

var private = network == 'private'
var gatewayJoins = private && newGateway && contains(['Developer', 'StandardV2'], apimSku)
var privateApp = private && (newGateway ? gatewayJoins && appAccess != 'public' : appAccess == 'private')
var publicAccess = private && closeNetwork ? 'Disabled' : 'Enabled'

var storeEndpoints = {
  'managed-redis': { type: 'Microsoft.Cache/redisEnterprise', group: 'redisEnterprise', zone: 'privatelink.redis.azure.net' }
  'existing-redis': { group: 'redisCache', zone: 'privatelink.redis.cache.windows.net' }
  cosmos: { type: 'Microsoft.DocumentDB/databaseAccounts', group: 'Sql', zone: 'privatelink.documents.azure.com' }
}

// Each resource has one endpoint, in its own region, since a DNS zone holds one address for it. The networks are peered.
var dataEndpoints = concat(
  map(sites, site => {
    place: site
    id: site.store == 'existing-redis' ? existingRedisId : resourceId(storeEndpoints[site.store].type, site.name)
    group: storeEndpoints[site.store].group
    zone: storeEndpoints[site.store].zone
  }),
  [{ place: places[0], id: resourceId('Microsoft.KeyVault/vaults', uniqueName), group: 'vault', zone: 'privatelink.vaultcore.azure.net' }],
  map(sites, site => {
    place: site
    id: resourceId('Microsoft.Storage/storageAccounts', site.storageName)
    group: 'blob'
    zone: 'privatelink.blob.${environment().suffixes.storage}'
  })
)

// Every app has this one identity, so each may use every store and reads the same keys.
resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: uniqueName
  location: location
  tags: tags
}

module subnets 'modules/network.bicep' = [
  for place in places: if (private) {
    name: '${place.prefix}-network'
    params: { name: place.name, location: place.location, tags: place.tags, addressPrefix: place.addressPrefix, classicGateway: apimSku == 'Developer' }
  }
]

@batchSize(1)
module peerings 'modules/peerings.bicep' = [
  for place in places: if (private && length(places) > 1) {
    name: '${place.prefix}-peerings'
    params: { name: place.name, others: filter(map(places, other => other.name), other => other != place.name) }
    dependsOn: [subnets]
  }
]

module stores 'modules/store.bicep' = [
  for site in sites: {
    name: '${site.prefix}-store'
    params: {
      kind: site.store
      prefix: site.prefix
      name: site.name
      location: site.location
      tags: site.tags
      publicAccess: publicAccess
      redisSku: redisSku
      existingRedisId: existingRedisId
      principalId: identity.properties.principalId
    }
  }
]

module storage 'modules/storage.bicep' = [
  for site in sites: {
    name: '${site.prefix}-storage'
    params: { name: site.storageName, location: site.location, tags: site.tags, publicAccess: publicAccess, identityName: identity.name }
  }
]

module vault 'modules/vault.bicep' = {
  name: '${name}-vault'
  params: {
    name: uniqueName
    location: location
    tags: union(tags, { weir: name }) // by which deploy.sh finds it again
    publicAccess: publicAccess
    apiKeys: apiKeys
    adminKeys: adminKeys
    settings: settings
  }
}

// One at a time, since a subnet takes one change at once.
@batchSize(1)
module endpoints 'modules/private-endpoint.bicep' = [
  for target in dataEndpoints: if (private) {
    name: '${target.place.prefix}-endpoint-${target.group}'
    params: { place: target.place, networks: places, target: { id: target.id, group: target.group, zone: target.zone } }
    dependsOn: [subnets, peerings, stores, vault, storage]
  }
]

module newApim 'modules/apim-service.bicep' = if (newGateway) {
  name: '${name}-apim-service'
  params: {
    name: uniqueName
    location: location
    tags: tags
    sku: apimSku
    publisherEmail: alertEmails[?0] ?? 'weir@example.com'
    subnetId: gatewayJoins ? subnets[0].outputs.gatewaySubnetId : ''
  }
}

module apim 'modules/apim-identity.bicep' = {
  name: '${name}-apim-identity'
  scope: resourceGroup(apimId[2], apimId[4])
  params: { name: apimId[8] }
  dependsOn: [newApim]
}

// Each region has logs and alerts of its own, so that the others can tell of one that is lost.
module monitoring 'modules/monitoring.bicep' = [
  for (place, i) in places: {
    name: '${place.prefix}-monitoring'
    params: {
      name: place.name
      location: place.location
      tags: place.tags
      dailyGb: dailyLogGb
      publishers: concat([identity.properties.principalId], i == 0 ? [apim.outputs.principalId] : [])
    }
  }
]

module gatewayLogging 'modules/apim-logging.bicep' = if (newGateway || addGatewayDiagnostic) {
  name: '${name}-apim-logging'
  scope: resourceGroup(apimId[2], apimId[4])
  params: { name: apimId[8], insightsId: monitoring[0].outputs.insightsId }
}

module alerts 'modules/alerts.bicep' = [
  for (place, i) in places: {
    name: '${place.prefix}-alerts'
    params: {
      name: place.prefix
      location: place.location
      tags: place.tags
      inRegions: !empty(servingRegions)
      workspaceId: monitoring[i].outputs.workspaceId
      insightsId: monitoring[i].outputs.insightsId
      gatewayInsightsId: i > 0 ? '' : empty(gatewayInsightsId) ? monitoring[i].outputs.insightsId : gatewayInsightsId
      emails: alertEmails
      phones: alertPhones
      webhooks: alertWebhooks
      refusalThreshold: refusalAlertThreshold
    }
  }
]

module keys 'modules/key-access.bicep' = {
  name: '${name}-key-access'
  params: {
    vaultName: vault.outputs.name
    appPrincipalId: identity.properties.principalId
    gatewayPrincipalId: apim.outputs.principalId
    operatorId: operatorId
  }
}

module apps 'modules/function-app.bicep' = [
  for (site, i) in sites: {
    name: '${site.prefix}-function-app'
    params: {
      name: site.name
      location: site.location
      tags: site.tags
      publicAccess: privateApp ? publicAccess : 'Enabled'
      subnetId: private ? subnets[site.place].outputs.appSubnetId : ''
      identityName: identity.name
      insightsName: site.name
      storageName: site.storageName
      packagesUrl: storage[i].outputs.packagesUrl
      rollingUpdates: rollingUpdates
      alwaysReady: alwaysReady
      maxInstances: maxInstances
      concurrency: concurrency
      region: site.region
      regions: !contains(serving, site.region) ? listed : empty(servingRegions) ? [] : serving
      stores: [for (other, j) in sites: { region: other.region, url: stores[j].outputs.url }]
      apiKeysUri: keys.outputs.apiKeysUri
      adminKeysUri: keys.outputs.adminKeysUri
      entraClientId: clientId
      settings: settings
      rulesFile: rulesFile
    }
    dependsOn: [endpoints, monitoring]
  }
]

// Also for an app that stays public, so that callers inside the network need not leave it.
@batchSize(1)
module appEndpoints 'modules/private-endpoint.bicep' = [
  for (site, i) in sites: if (private) {
    name: '${site.prefix}-endpoint-sites'
    params: { place: site, networks: places, target: { id: apps[i].outputs.id, group: 'sites', zone: 'privatelink.azurewebsites.net' } }
  }
]

var byToken = grantedGateway == '${clientId}/${apim.outputs.principalId}'

module fragments 'modules/apim-fragments.bicep' = {
  name: '${name}-apim-fragments'
  scope: resourceGroup(apimId[2], apimId[4])
  params: {
    name: apimId[8]
    apps: [for (site, i) in sites: { region: site.region, url: apps[i].outputs.url }]
    serving: serving
    keyUri: byToken ? '' : keys.outputs.gatewayKeyUri
    audience: byToken ? clientId : ''
  }
}

module sample 'modules/apim-sample.bicep' = if (withSample) {
  name: '${name}-apim-sample'
  scope: resourceGroup(apimId[2], apimId[4])
  params: { name: apimId[8], weirUrl: apps[0].outputs.url }
  dependsOn: [fragments]
}

output functionApp string = sites[0].name
output functionAppId string = apps[0].outputs.id
output everyApp string[] = [for (site, i) in sites: '${site.region}|${apps[i].outputs.id}|${apps[i].outputs.url}']
output privateApp bool = privateApp
output url string = apps[0].outputs.url
output vault string = vault.outputs.name
output gatewayPrincipalId string = apim.outputs.principalId
output sampleUrl string = withSample ? sample.outputs.url : ''
output sampleSubscriptionId string = withSample ? sample.outputs.subscriptionId : ''
