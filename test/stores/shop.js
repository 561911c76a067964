export * from '../rag/stores/shop.js';
