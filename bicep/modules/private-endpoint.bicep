// Gives one resource an address in its region's network, and makes its usual host name resolve to that address in every network.

@description('The name, location and tags of that network.')
param place object

@description('The name and tags of each network.')
param networks array

param target { id: string, group: string, zone: string }

// Not tagged: its name is fixed, so deployments in one group share it.
resource zone 'Microsoft.Network/privateDnsZones@2020-06-01' = {
  name: target.zone
  location: 'global'
}

resource links 'Microsoft.Network/privateDnsZones/virtualNetworkLinks@2020-06-01' = [
  for network in networks: {
    parent: zone
    name: network.name
    location: 'global'
    tags: network.tags
    properties: { virtualNetwork: { id: resourceId('Microsoft.Network/virtualNetworks', network.name) }, registrationEnabled: false }
  }
]

// An endpoint cannot change its target, so another target gets another name.
resource endpoint 'Microsoft.Network/privateEndpoints@2023-11-01' = {
  name: '${place.name}-${target.group}-${uniqueString(toLower(target.id))}'
  location: place.location
  tags: place.tags
  properties: {
    subnet: { id: resourceId('Microsoft.Network/virtualNetworks/subnets', place.name, 'endpoints') }
    privateLinkServiceConnections: [
      { name: target.group, properties: { privateLinkServiceId: target.id, groupIds: [target.group] } }
    ]
  }
}

resource records 'Microsoft.Network/privateEndpoints/privateDnsZoneGroups@2023-11-01' = {
  parent: endpoint
  name: 'default'
  properties: { privateDnsZoneConfigs: [{ name: target.group, properties: { privateDnsZoneId: zone.id } }] }
}
