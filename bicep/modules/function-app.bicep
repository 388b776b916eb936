param name string
param location string
param tags object
param publicAccess string
param identityName string
param insightsName string
param storageName string
param packagesUrl string
param rollingUpdates bool
param alwaysReady int
param maxInstances int
param concurrency int
param region string
param stores { region: string, url: string }[]
param apiKeysUri string
param adminKeysUri string
param rulesFile string

@description('The regions that the app is told of. With none, it uses its own store alone.')
param regions array

@description('The subnet through which the app calls out, if any.')
param subnetId string

@description('The app registration whose tokens Weir accepts, if any.')
param entraClientId string

@secure()
param settings object

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: identityName
}

resource insights 'Microsoft.Insights/components@2020-02-02' existing = {
  name: insightsName
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  tags: tags
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

var entraSettings = {
  WEIR_OIDC_ISSUER: '${environment().authentication.loginEndpoint}${tenant().tenantId}/v2.0'
  WEIR_OIDC_AUDIENCE: entraClientId
  WEIR_OIDC_CLIENT_ID: entraClientId
}

var storeSettings = empty(regions)
  ? { WEIR_STORE: filter(stores, store => store.region == region)[0].url }
  : {
      WEIR_REGION: region
      WEIR_REGIONS: join(map(filter(stores, store => contains(regions, store.region)), store => '${store.region}=${store.url}'), ',')
    }

var appSettings = union(
  storeSettings,
  {
    WEIR_STORE_AUTH: 'entra'
    WEIR_API_KEY: '@Microsoft.KeyVault(SecretUri=${apiKeysUri})'
    WEIR_ADMIN_KEY: '@Microsoft.KeyVault(SecretUri=${adminKeysUri})'
    AZURE_CLIENT_ID: identity.properties.clientId
    AzureWebJobsDisableHomepage: 'true'
    AzureWebJobsStorage__accountName: storageName
    AzureWebJobsStorage__credential: 'managedidentity'
    AzureWebJobsStorage__clientId: identity.properties.clientId
    APPLICATIONINSIGHTS_CONNECTION_STRING: insights.properties.ConnectionString
    APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'ClientId=${identity.properties.clientId};Authorization=AAD'
  },
  empty(entraClientId) ? {} : entraSettings,
  settings
)

resource app 'Microsoft.Web/sites@2023-12-01' = {
  name: name
  location: location
  tags: union(tags, { 'initial-rules': rulesFile })
  kind: 'functionapp,linux'
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identity.id}': {} }
  }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    publicNetworkAccess: publicAccess
    virtualNetworkSubnetId: empty(subnetId) ? null : subnetId
    keyVaultReferenceIdentity: identity.id
    siteConfig: {
      minTlsVersion: '1.2'
      appSettings: map(items(appSettings), setting => { name: setting.key, value: string(setting.value) })
    }
    functionAppConfig: {
      runtime: { name: 'custom', version: '1.0' }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: packagesUrl
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identity.id }
        }
      }
      // This API version takes the property, which its published types lack.
      #disable-next-line BCP037
      siteUpdateStrategy: { type: rollingUpdates ? 'RollingUpdate' : 'Recreate' }
      scaleAndConcurrency: {
        // The smallest size with a whole core, which Weir shares with the host.
        instanceMemoryMB: 2048
        maximumInstanceCount: maxInstances
        alwaysReady: alwaysReady > 0 ? [{ name: 'http', instanceCount: alwaysReady }] : []
        triggers: { http: { perInstanceConcurrency: concurrency } }
      }
    }
  }
}

output id string = app.id
output url string = 'https://${app.properties.defaultHostName}'
